#pragma once

// The kernels that multiply bytes, for instruction sets that differ from another in nothing else.

#include "backends/cpu/simd/attend_int8.h"
#include "backends/cpu/simd/multiply_tall.h"
#include "backends/cpu/simd/probes.h"

namespace tandem {

// Under ASan the table keeps its own, which have the same source and make the same accesses. These
// take long to compile.
static inline void use_integer_kernels([[maybe_unused]] KernelTable& table) {
#ifndef __SANITIZE_ADDRESS__
  constexpr int kInt8 = static_cast<int>(ActivationFormat::kInt8);
  table.tile_rows[kInt8] = kIntTileRows;
  for_each_quantized_format([&]<WeightFormat kFormat>() {
    table.multiply[static_cast<int>(kFormat)] = multiply<kFormat>;
    table.multiply_tall[static_cast<int>(kFormat)] = tall_kernel<kFormat>();
  });
  table.attend[static_cast<int>(CacheType::kInt8)] = attend_int8;
  table.multiply_in_registers[kInt8] = probe_bytes;
#endif
}

}  // namespace tandem
