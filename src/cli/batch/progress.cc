#include "cli/batch/progress.h"

#include <unistd.h>

#include "base/log.h"
#include "cli/commands.h"

namespace tandem {

BatchProgress::BatchProgress(std::int64_t total, std::int64_t resumed)
    : total_(total), resumed_(resumed), terminal_(::isatty(STDERR_FILENO) == 1) {
  log_info("{} request(s), of which {} have their results already", total, resumed);
}

void BatchProgress::count_success() {
  ++succeeded_;
  show();
}

void BatchProgress::count_failure(const BatchLine& line, std::string_view cause) {
  constexpr std::size_t kLongestCause = 300;
  ++failed_;
  warn(fmt::format("line {}: {}", line.number, cause.substr(0, kLongestCause)));
}

void BatchProgress::warn(std::string_view text) const {
  clear_line();
  log_warning("{}", text);
}

void BatchProgress::finish() {
  clear_line();
  log_info("{} of {} succeeded, {} of them in these {:.1f} s", resumed_ + succeeded_, total_,
           succeeded_, steady_seconds() - start_);
  if (failed_ > 0) {
    throw FinishedWithFaults(fmt::format(
        "{} line(s) failed, and their results say why. Another run tries only those", failed_));
  }
}

void BatchProgress::show() {
  const double now = steady_seconds();
  if (now - shown_ < (terminal_ ? 0.1 : 10)) return;
  shown_ = now;
  const std::int64_t done = resumed_ + succeeded_ + failed_;
  const double rate = static_cast<double>(succeeded_) / (now - start_);
  const auto left = static_cast<std::int64_t>(static_cast<double>(total_ - done) / rate);
  const std::string text = fmt::format("{} of {} done, {} failed, {:.1f} a second, {}:{:02} left",
                                       done, total_, failed_, rate, left / 60, left % 60);
  terminal_ ? fmt::print(stderr, "\r{}\x1b[K", text) : log_info("{}", text);
}

void BatchProgress::clear_line() const {
  if (terminal_) fmt::print(stderr, "\r\x1b[K");
}

}  // namespace tandem
