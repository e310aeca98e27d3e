#pragma once

#include "ops/kernel_table.h"

namespace tandem {

extern const KernelTable kAvx2Kernels;
extern const KernelTable kAvx512PlainKernels;
extern const KernelTable kNeonKernels;

// Replaces those of a table's kernels that an extension makes faster. Only a processor with that
// extension may call it.
using Overlay = void (*)(KernelTable& table);

extern const Overlay kAvxVnniOverlay;
extern const Overlay kAvx512VnniOverlay;
extern const Overlay kAvx512Bf16Overlay;
extern const Overlay kAmxOverlay;
extern const Overlay kI8mmOverlay;

}  // namespace tandem
