#pragma once

// Reading the numbers of a checkpoint's tensors.

#include <span>

#include "base/arena.h"
#include "base/stored_tensor.h"

namespace tandem {

// Widens values of one row of `tensor`, from column `first` on.
void read_floats(const StoredTensor& tensor, int row, int first, std::span<float> out);

bool all_finite(std::span<const float> values);
[[noreturn]] void refuse_not_finite(const StoredTensor& tensor);

// These two throw if a value is not finite.
std::span<const float> read_vector(Arena& arena, const StoredTensor& tensor, float added = 0);
// Gives `tensor`'s columns one after another.
void read_transposed(const StoredTensor& tensor, std::span<float> out);

}  // namespace tandem
