#pragma once

#include <algorithm>
#include <cstdint>

#include "base/arrivals.h"
#include "base/numbers.h"
#include "base/thread_pool.h"
#include "kernels/instruction_set.h"

namespace tandem {

// Which paths the kernels have taken.
struct KernelCounters {
  std::uint64_t ragged_panels = 0;
  std::uint64_t folded_attention = 0;  // blocks of rows whose several spans one thread folded
  std::uint64_t split_attention = 0;   // blocks of rows whose spans were dealt out to threads
  std::uint64_t experts_with_several_rows = 0;
  std::uint64_t dependent_runs = 0;  // that had to wait for a recurrent state of the same step
};

// Where kernels run: an instruction set and a pool of threads. One caller at a time.
class Cpu {
 public:
  // Throws if the processor lacks `isa`.
  Cpu(Isa isa, std::shared_ptr<const ThreadPlacement> placement)
      : pool_(std::move(placement)), isa_(isa), kernels_(&kernels_for(isa)) {
    arrivals_.reserve(kLeastArrivals);
  }
  Cpu(Isa isa, int threads) : Cpu(isa, std::make_shared<ThreadPlacement>(threads)) {}

  Isa isa() const { return isa_; }
  int threads() const { return pool_.threads(); }
  const KernelTable& kernels() const { return *kernels_; }
  ThreadPool& pool() { return pool_; }
  Arrivals& arrivals() { return arrivals_; }
  KernelCounters& counters() { return counters_; }

  // Calls body(row) for each row, in tasks that are worth a hand-over for rows of this width.
  template <typename Body>
  void for_each_row(int rows, int width, const Body& body) {
    constexpr int kValuesPerTask = 8192;
    const int rows_per_task = divide_up(kValuesPerTask, width);
    pool_.for_each(divide_up(rows, rows_per_task), [&](int task, int /*thread*/) {
      const int end = std::min(rows, (task + 1) * rows_per_task);
      for (int row = task * rows_per_task; row < end; ++row) body(row);
    });
  }

 private:
  static constexpr int kLeastArrivals = 4096;

  ThreadPool pool_;
  Arrivals arrivals_;
  Isa isa_;
  const KernelTable* kernels_;
  KernelCounters counters_;
};

}  // namespace tandem
