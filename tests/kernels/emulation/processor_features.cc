#include "backends/cpu/processor_features.h"

namespace tandem {

ProcessorFeatures detect_features() {
  return {.avx2 = true,
          .avx_vnni = true,
          .avx512 = true,
          .avx512_vnni = true,
          .avx512_bf16 = true,
          .amx = true};
}

}  // namespace tandem
