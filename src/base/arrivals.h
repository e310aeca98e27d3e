#pragma once

#include <atomic>
#include <vector>

namespace tandem {

// Counters that tell a task whether it is the last of its set. That task can go on to work that
// needs the whole set, which saves all threads a barrier.
class Arrivals {
 public:
  // Only between loops.
  void reserve(int sets) {
    if (sets > size()) counters_ = std::vector<Counter>(sets);
  }
  int size() const { return static_cast<int>(counters_.size()); }

  // The last of `tasks` sees all that the others wrote, and leaves the counter ready for reuse.
  bool is_last(int set, int tasks) {
    if (tasks == 1) return true;
    std::atomic<int>& arrived = counters_[set].arrived;
    if (arrived.fetch_add(1, std::memory_order_acq_rel) + 1 < tasks) return false;
    arrived.store(0, std::memory_order_relaxed);
    return true;
  }

 private:
  struct alignas(64) Counter {
    std::atomic<int> arrived = 0;
  };

  std::vector<Counter> counters_;
};

}  // namespace tandem
