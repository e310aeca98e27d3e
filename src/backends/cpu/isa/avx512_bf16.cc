#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/multiply.h"
#include "backends/cpu/simd/probes.h"

namespace tandem {

static void use_bf16(KernelTable& table) {
  table.multiply[static_cast<int>(WeightFormat::kBf16)] = multiply<WeightFormat::kBf16>;
  table.multiply_in_registers[static_cast<int>(ActivationFormat::kBf16)] = probe_bf16;
}

const Overlay kAvx512Bf16Overlay = use_bf16;

}  // namespace tandem
