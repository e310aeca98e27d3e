#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/processor_features.h"

namespace tandem {

struct KernelTable;

// Slowest first. kAvx512 needs VNNI, kAvx512Bf16 vdpbf16ps too, and kAmx both. kNeon needs the dot
// product.
enum class Isa { kScalar, kAvx2, kAvxVnni, kAvx512Plain, kAvx512, kAvx512Bf16, kAmx, kNeon, kI8mm };

std::string_view isa_name(Isa isa);
// What parse_isa() takes.
std::vector<std::string> isa_choices();
// "avx512" is the better of the two, where both run. The processor may lack the result.
Isa parse_isa(std::string_view name);
// What such a processor runs, slowest first.
std::vector<Isa> isas_with(const ProcessorFeatures& features);
// What this program has kernels for.
std::vector<Isa> built_isas();
// What this processor runs.
std::vector<Isa> supported_isas();
// Throws if the processor lacks `isa`.
const KernelTable& kernels_for(Isa isa);

}  // namespace tandem
