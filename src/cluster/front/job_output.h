#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cluster/front/placement.h"

namespace tandem {

// Reads what mpirun and the ranks print: it logs for them, and learns what went wrong.
class JobOutput {
 public:
  explicit JobOutput(Placement placement) : placement_(std::move(placement)) {}

  // Any thread may call these.
  void take(const std::string& printed);
  // What each rank's host calls itself. Open MPI 5 speaks of it so.
  void learn_own_names(std::vector<std::string> names);
  // What follows is only the noise of a job that is being ended.
  void mute();
  std::optional<std::string> endpoint() const;
  // The first that a rank reported, or that mpirun reported of one.
  std::optional<std::string> fault() const;
  // Whatever else has been printed, on one line.
  std::string remarks() const;

 private:
  std::optional<std::string> loss_in(const std::string& line) const;
  void take_log_line(const std::string& line);
  void take_remark(const std::string& line);

  Placement placement_;
  mutable std::mutex mutex_;
  std::vector<std::string> own_names_;
  bool muted_ = false;
  std::optional<std::string> endpoint_;
  std::optional<std::string> fault_;
  std::string remarks_;
  std::string unfinished_;  // a line that the next one continues
};

}  // namespace tandem
