#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/integer_kernels.h"

namespace tandem {

const Overlay kAvx512VnniOverlay = use_integer_kernels;

}  // namespace tandem
