#pragma once

#include <algorithm>
#include <memory>

#include "base/numbers.h"
#include "base/thread_pool.h"

namespace tandem {

struct KernelTable;

// The processor's threads and kernels, for the work that stays on it whatever the device: sampling,
// grammars and n-gram drafts. One caller at a time, though other Hosts may have the same threads.
class Host {
 public:
  Host(const KernelTable& kernels, std::shared_ptr<ThreadPool> pool)
      : pool_(std::move(pool)), kernels_(kernels) {}

  int threads() const { return pool_->threads(); }
  const KernelTable& kernels() const { return kernels_; }
  ThreadPool& pool() { return *pool_; }

  // Calls body(row) for each row, in tasks that are worth a hand-over for rows of this width.
  template <typename Body>
  void for_each_row(int rows, int width, const Body& body) {
    constexpr int kValuesPerTask = 8192;
    const int rows_per_task = divide_up(kValuesPerTask, width);
    pool_->for_each(divide_up(rows, rows_per_task), [&](int task, int /*thread*/) {
      const int end = std::min(rows, (task + 1) * rows_per_task);
      for (int row = task * rows_per_task; row < end; ++row) body(row);
    });
  }

 private:
  std::shared_ptr<ThreadPool> pool_;
  const KernelTable& kernels_;
};

}  // namespace tandem
