#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/attend_int8.h"
#include "backends/cpu/simd/multiply_blocks.h"

namespace tandem {

static void use_i8mm(KernelTable& table) {
  use_matrix_unit(table);
  // usdot changes only the products of whole bytes.
  for_each_quantized_format([&]<WeightFormat kFormat>() {
    if constexpr (has_whole_bytes(level_layout(kFormat)))
      table.multiply[static_cast<int>(kFormat)] = multiply<kFormat>;
  });
  table.attend[static_cast<int>(CacheType::kInt8)] = attend_int8;
}

const Overlay kI8mmOverlay = use_i8mm;

}  // namespace tandem
