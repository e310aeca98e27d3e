#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/multiply_blocks.h"

namespace tandem {

const Overlay kAmxOverlay = use_matrix_unit;

}  // namespace tandem
