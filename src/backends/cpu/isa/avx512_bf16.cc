#include "backends/cpu/isa/tables.h"
#include "backends/cpu/simd/multiply.h"
#include "backends/cpu/simd/probes.h"

namespace tandem {

const Bf16Kernels kAvx512Bf16Kernels = {multiply<WeightFormat::kBf16>, probe_bf16};

}  // namespace tandem
