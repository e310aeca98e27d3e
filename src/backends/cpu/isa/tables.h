#pragma once

#include "ops/kernel_table.h"

namespace tandem {

extern const KernelTable kAvx2Kernels;
extern const KernelTable kAvx512Kernels;
extern const KernelTable kNeonKernels;

// All that instructions for bf16 change in a table.
struct Bf16Kernels {
  void (*multiply)(const Tile& tile);
  float (*multiply_in_registers)(int rounds);
};
extern const Bf16Kernels kAvx512Bf16Kernels;

}  // namespace tandem
