#pragma once

#include <string_view>
#include <vector>

namespace tandem {

struct KernelTable;

// kAvx512 needs VNNI. kAvx512Bf16 is the same with vdpbf16ps. kNeon needs the dot product.
enum class Isa { kScalar, kAvx2, kAvx512, kAvx512Bf16, kNeon };

std::string_view isa_name(Isa isa);
// "avx512" is the better of the two, where both run. The processor may lack the result.
Isa parse_isa(std::string_view name);
// What this processor runs, slowest first.
std::vector<Isa> supported_isas();
// Throws if the processor lacks `isa`.
const KernelTable& kernels_for(Isa isa);

}  // namespace tandem
