#pragma once

// A few of a LayerNorm's outputs are many times the size of the rest, and would set the scale of
// their groups in int8. The Walsh-Hadamard transform H spreads each over its group. The next matrix
// is packed as W H / 32, so the product is the same, with less of an error.

#include <vector>

#include "base/stored_tensor.h"

namespace tandem {

// The values of W H / 32. Inputs behind the last whole group stay as they are.
std::vector<float> in_hadamard_basis(const StoredTensor& weights);

}  // namespace tandem
