#pragma once

// What every file of kernels uses.

#include "backends/cuda/jobs.h"
#include "backends/cuda/kernels/catalog.h"
#include "backends/cuda/kernels/ptx.h"

namespace tandem::cuda {

DEVICE int lane_index() { return thread_index() % kWarp; }
DEVICE int warp_index() { return thread_index() / kWarp; }
DEVICE int block_warps() { return block_threads() / kWarp; }

// For kernels with nothing to fetch ahead. Those behind them can then start early too.
DEVICE void take_turn() {
  admit_next_kernel();
  wait_for_earlier_kernels();
}

template <typename T>
DEVICE T* shared_array(int first_byte = 0) {
  return reinterpret_cast<T*>(shared_memory() + first_byte);
}

// Adjacent values that move in one access, or in few.
template <typename T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Run {
  T at[kCount];
};

template <int kCount, typename T>
DEVICE Run<T, kCount> load_run(const T* from) {
  return *reinterpret_cast<const Run<T, kCount>*>(from);
}

template <int kCount, typename T>
DEVICE void store_run(T* to, const Run<T, kCount>& run) {
  *reinterpret_cast<Run<T, kCount>*>(to) = run;
}

template <typename Job>
Job job_of(void (*kernel)(Job));

template <auto kKernel>
void add_kernel(Catalog& catalog, int variant = 0) {
  using Job = decltype(job_of(kKernel));
  catalog[{Job::kKind, variant}] = entry_point<kKernel, Job>();
}

}  // namespace tandem::cuda
