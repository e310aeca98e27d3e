#pragma once

#include <cstdint>
#include <string_view>

#include "base/clock.h"
#include "cli/batch/requests.h"

namespace tandem {

// Counts a batch's results, and shows them on standard error: on one line of a terminal, else in an
// occasional line of the log.
class BatchProgress {
 public:
  BatchProgress(std::int64_t total, std::int64_t resumed);

  // Leaves the time of loading out of the rate.
  void restart_clock() { start_ = steady_seconds(); }
  void count_success();
  void count_failure(const BatchLine& line, std::string_view cause);
  void warn(std::string_view text) const;
  // Throws FinishedWithFaults if any line has failed.
  void finish();

 private:
  void show();
  void clear_line() const;

  std::int64_t total_;
  std::int64_t resumed_;
  std::int64_t succeeded_ = 0;
  std::int64_t failed_ = 0;
  bool terminal_;
  double start_ = steady_seconds();
  double shown_ = start_;
};

}  // namespace tandem
