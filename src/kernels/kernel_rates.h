#pragma once

#include <cstdint>

#include "kernels/cpu.h"
#include "kernels/paged_cache.h"

namespace tandem {

// The shapes to time the kernels on.
struct KernelShapes {
  Precision precision = Precision::kInt8;
  int hidden_size = 0;
  int mlp_size = 0;
  std::int64_t weight_bytes = 0;  // of the whole model, which may fit in the processor's cache
  HeadShape heads;
  CacheType cache = CacheType::kF16;
};

// What the real kernels reach, as opposed to the machine's limits. A multiply-add is two
// operations.
struct KernelRates {
  double bytes_per_second = 0;  // of weights, by one row
  double matrix_operations_per_second = 0;
  double attention_operations_per_second = 0;
  double loops_per_second = 0;  // handed to the threads, with next to nothing in them
};

// Runs on made-up weights for about half a second, in at most 256 MiB that it gives back.
KernelRates measure_kernel_rates(Cpu& cpu, const KernelShapes& shapes);

}  // namespace tandem
