#include "backends/cpu/simd/kernels.h"

namespace tandem {

const KernelTable kAvx512PlainKernels = kSimdKernels;

}  // namespace tandem
