#include "backends/cpu/simd/kernels.h"

namespace tandem {

const KernelTable kAvx512Kernels = kSimdKernels;

}  // namespace tandem
