#include "backends/cpu/simd/kernels.h"

namespace tandem {

const KernelTable kNeonKernels = kSimdKernels;

}  // namespace tandem
