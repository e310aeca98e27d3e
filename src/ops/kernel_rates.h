#pragma once

#include <array>
#include <cstdint>

#include "ops/paged_cache.h"

namespace tandem {

// The shapes to time the kernels on.
struct KernelShapes {
  Formats formats;
  int hidden_size = 0;
  int mlp_size = 0;
  std::int64_t weight_bytes = 0;  // of the whole model, which may fit in the processor's cache
  HeadShape heads;
};

// What the real kernels reach. A multiply-add is two operations.
struct KernelRates {
  double bytes_per_second = 0;  // of weights, by one row
  double matrix_operations_per_second = 0;
  double attention_operations_per_second = 0;
  double loops_per_second = 0;  // operations with next to nothing in them
};

inline constexpr std::array kKernelRates = {
    &KernelRates::bytes_per_second, &KernelRates::matrix_operations_per_second,
    &KernelRates::attention_operations_per_second, &KernelRates::loops_per_second};

// What the hardware allows.
struct MachineLimits {
  double bytes_per_second = 0;  // read from memory
  double operations_per_second = 0;
};

}  // namespace tandem
