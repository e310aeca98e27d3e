#include "backends/cpu/simd/kernels.h"

namespace tandem {

const KernelTable kAvx512Bf16Kernels = kSimdKernels;

}  // namespace tandem
