#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "cluster/front/job_output.h"

namespace tandem {

// Reads what ssh, mpirun and the rank print when a host is tried, and words what is wrong with it.
class ProbeOutput {
 public:
  ProbeOutput(std::string host, std::string program)
      : host_(std::move(host)), program_(std::move(program)) {}

  // Any thread may call these.
  void take(const std::string& line);
  bool knows_cause() const;
  // Both give nothing for a host that is ready. The second is for a probe that has not ended.
  std::optional<std::string> fault_at_end(bool succeeded) const;
  std::optional<std::string> fault_after(double seconds) const;

 private:
  std::string other_release(std::string_view theirs) const;

  std::string host_;
  std::string program_;
  mutable std::mutex mutex_;
  bool ready_ = false;
  std::optional<std::string> cause_;
  JobOutput rest_{Placement{}};
};

}  // namespace tandem
