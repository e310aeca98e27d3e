#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "checkpoint/hub.h"

namespace tandem {

// The hub did not give what was asked for. A cached copy may do instead.
class HubError : public Error {
 public:
  using Error::Error;
};

// A failure of the network or the server that another attempt may not meet.
class TransientHubError : public HubError {
 public:
  using HubError::HubError;
};

struct HubReply {
  int status = 0;
  std::map<std::string, std::string, std::less<>> headers;  // names in lower case
  std::string redirect;                                     // an absolute URL, if it is one

  // Empty if it is absent.
  std::string_view header(std::string_view name) const;
};

struct HubRequest {
  std::string url;
  bool head = false;
  std::uint64_t from_byte = 0;
  std::optional<std::chrono::milliseconds> time_limit;
  // Sees each redirect, and says whether to follow it. If unset, all are followed.
  std::function<bool(const HubReply&)> follow;
  // Gets the pieces of a successful reply's body. It may throw.
  std::function<void(const HubReply&, std::string_view)> on_body;
};

// HTTP to the hub and wherever it redirects, over connections that are kept open.
class HubTransport {
 public:
  explicit HubTransport(const HubOptions& options);

  // Makes one attempt. Throws TransientHubError if the network fails or the server is overloaded.
  HubReply send(const HubRequest& request);

 private:
  HubReply send_to(const std::string& url, const HubRequest& request);

  const HubOptions& options_;
  std::string origin_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Counts failed attempts, and waits longer after each.
class Backoff {
 public:
  // Throws a HubError once there were too many.
  void wait_after(const TransientHubError& error);
  void reset() { failures_ = 0; }

 private:
  int failures_ = 0;
};

}  // namespace tandem
