#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/integer_kernels.h"

namespace tandem {

const Overlay kAvxVnniOverlay = use_integer_kernels;

}  // namespace tandem
