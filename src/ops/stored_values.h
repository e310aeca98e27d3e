#pragma once

// Reading the numbers of a checkpoint's tensors.

#include <span>

#include "base/stored_tensor.h"

namespace tandem {

// Widens values of one row of `tensor`, from column `first` on.
void read_floats(const StoredTensor& tensor, int row, int first, std::span<float> out);

// Widens a whole row while the model is served, when its file may have been cut short. Returns
// false if it has.
[[nodiscard]] bool fetch_row(const StoredTensor& tensor, int row, std::span<float> out);
[[noreturn]] void refuse_cut_short(const StoredTensor& tensor);

// Says that the rows will not be read again soon.
void release(const StoredTensor& tensor);

bool all_finite(std::span<const float> values);
[[noreturn]] void refuse_not_finite(const StoredTensor& tensor);

// Gives `tensor`'s columns one after another. Throws if a value is not finite.
void read_transposed(const StoredTensor& tensor, std::span<float> out);

}  // namespace tandem
