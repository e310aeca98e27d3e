#pragma once

#include <string_view>
#include <vector>

namespace tandem {

struct KernelTable;

// kAvx512 needs VNNI. kAvx512Bf16 is the same with vdpbf16ps.
enum class Isa { kScalar, kAvx2, kAvx512, kAvx512Bf16 };

std::string_view isa_name(Isa isa);
// What this processor runs, slowest first.
std::vector<Isa> supported_isas();
// Throws if the processor lacks `isa`.
const KernelTable& kernels_for(Isa isa);

}  // namespace tandem
