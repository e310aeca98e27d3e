#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

// The front's call to rank 0, as frames of bytes. It is all that `tandem` sees of gRPC.
class FrameCall {
 public:
  virtual ~FrameCall() = default;

  // Returns whether the call is open. Ask until it is.
  virtual bool connect() = 0;
  // One thread may read while another writes. Both fail once the call is over.
  virtual std::optional<std::string> read() = 0;
  virtual bool write(std::string_view frame) = 0;
  virtual void cancel() = 0;
};

// `targets` are ways to one endpoint. The caller owns the result.
extern "C" FrameCall* tandem_open_frame_call(const std::vector<std::string>& targets,
                                             const std::string& secret);

}  // namespace tandem
