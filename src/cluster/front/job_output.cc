#include "cluster/front/job_output.h"

#include <sstream>
#include <utility>

#include "base/log.h"
#include "cluster/relay.h"

namespace tandem {
namespace {

constexpr std::string_view kNoticed = "noticed that process ";

// From "mpirun noticed that process rank 1 with PID 0 on node b exited on signal 9 (Killed)."
std::optional<std::string> death_in(const std::string& line) {
  const std::size_t rank = line.find(kNoticed);
  const std::size_t process = line.find(" with PID", rank);
  const std::size_t ending = line.find(" exited on signal", process);
  if (ending == line.npos) return std::nullopt;
  return line.substr(rank + kNoticed.size(), process - rank - kNoticed.size()) +
         line.substr(ending, line.find_last_not_of(". ") + 1 - ending);
}

// From "Remote daemon: [[7,0],2] on node b", which mpirun says when a whole host fails.
std::optional<std::string> lost_host_in(const std::string& line,
                                        const std::vector<std::string>& hosts) {
  constexpr std::string_view kNode = " on node ";
  const std::size_t at = line.find(kNode, line.find("Remote daemon:"));
  if (at == line.npos) return std::nullopt;
  const std::string node = line.substr(at + kNode.size());
  for (int rank = 0; const std::string& host : hosts) {
    // mpirun leaves out the user, and may leave out the domain.
    if ((host.substr(host.find('@') + 1) + ".").starts_with(node + "."))
      return fmt::format("rank {} is lost, with mpirun's daemon on its host", rank);
    ++rank;
  }
  return std::nullopt;
}

}  // namespace

void JobOutput::take(const std::string& printed) {
  const std::scoped_lock lock(mutex_);
  if (muted_) return;
  const std::string line = std::exchange(unfinished_, {}) + printed;
  if (line.starts_with(kEndpointLine)) {
    if (!endpoint_) endpoint_ = line.substr(kEndpointLine.size());
  } else if (line.starts_with(kLogLine)) {
    take_log_line(line.substr(kLogLine.size()));
  } else if (line.find(kNoticed) != line.npos && line.ends_with(" exited on")) {
    unfinished_ = line + " ";  // Open MPI 5 breaks the line here
  } else if (const auto death = death_in(line)) {
    if (!fault_) fault_ = placement_.with_hosts(*death);
  } else if (const auto loss = loss_in(line)) {
    if (!fault_) fault_ = placement_.with_hosts(*loss);
  } else {
    take_remark(line);
  }
}

std::optional<std::string> JobOutput::loss_in(const std::string& line) const {
  if (auto loss = lost_host_in(line, placement_.hosts)) return loss;
  return lost_host_in(line, own_names_);
}

void JobOutput::learn_own_names(std::vector<std::string> names) {
  const std::scoped_lock lock(mutex_);
  own_names_ = std::move(names);
}

void JobOutput::take_log_line(const std::string& line) {
  std::istringstream words(line);
  std::string writer;
  std::string level;
  std::string message;
  std::getline(words >> writer >> level >> std::ws, message);
  // Rank 0 speaks for the job, unless something is wrong.
  if (writer != kLauncher && (writer != "0" || level == "error"))
    message = "rank " + writer + ": " + message;
  message = placement_.with_hosts(message);
  if (level != "error")
    return log_line(level == "info" ? LogLevel::kInfo : LogLevel::kWarning, message);
  if (!fault_) fault_ = message;
}

void JobOutput::take_remark(const std::string& line) {
  constexpr std::size_t kMostBytes = 600;
  if (line.find_first_not_of("- ") == line.npos) return;
  // It comes now and then, when ssh starts quickly, and means nothing.
  if (line.find("Warning: setpgid(") != line.npos) return;
  std::istringstream words(line);
  for (std::string word; remarks_.size() < kMostBytes && words >> word;) {
    remarks_ += (remarks_.empty() ? "" : " ") + word.substr(0, kMostBytes);
  }
}

void JobOutput::mute() {
  const std::scoped_lock lock(mutex_);
  muted_ = true;
}

std::optional<std::string> JobOutput::endpoint() const {
  const std::scoped_lock lock(mutex_);
  return endpoint_;
}

std::optional<std::string> JobOutput::fault() const {
  const std::scoped_lock lock(mutex_);
  return fault_;
}

std::string JobOutput::remarks() const {
  const std::scoped_lock lock(mutex_);
  return remarks_;
}

}  // namespace tandem
