#include "backends/cpu/simd/kernels.h"

namespace tandem {

const KernelTable kAvx2Kernels = kSimdKernels;

}  // namespace tandem
