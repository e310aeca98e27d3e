#pragma once

#include <cstddef>

#include "kernels/layout.h"

namespace tandem {

// Writes `block` to `out` as the weights struct of `precision`.
void quantize_block(const F32Weights& block, Precision precision, std::byte* out);

}  // namespace tandem
