#pragma once

#include <cstdint>
#include <vector>

#include "base/thread_placement.h"

namespace tandem {

// Which of a loop's tasks each thread starts on, and when one on a slow core must stop taking any.
class TaskDealer {
 public:
  explicit TaskDealer(const ThreadPlacement& placement);

  // With fewer tasks left, the faster threads would finish them all before this one finished one.
  int least_unclaimed(int thread) const { return least_unclaimed_[thread]; }

  // Calls give(thread, begin, end) for each thread that gets tasks. Shares follow the cores'
  // speeds.
  template <typename Give>
  void deal(int tasks, const Give& give) const {
    auto takers = static_cast<int>(least_unclaimed_.size());
    while (takers > 1 && least_unclaimed_[takers - 1] > tasks) --takers;
    const std::int64_t total = speed_through_[takers - 1];
    for (int thread = 0, begin = 0; begin < tasks; ++thread) {
      const auto end = static_cast<int>((tasks * speed_through_[thread] + total - 1) / total);
      if (end > begin) give(thread, begin, end);
      begin = end;
    }
  }

 private:
  std::vector<int> least_unclaimed_;
  std::vector<std::int64_t> speed_through_;  // of a thread and all before it
};

}  // namespace tandem
