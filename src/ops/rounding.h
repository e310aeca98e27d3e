#pragma once

// Rounds floats to the K formats, whose factors are bytes under those of a superblock.

#include <span>

#include "base/stored_tensor.h"
#include "ops/quantized_group.h"

namespace tandem {

// Rounds the superblock that `out` has room for, whose weights are `blocks`. `importance` is empty,
// or has a factor for each input's error. Every machine gives the same result.
void round_superblock(const LevelLayout& layout, std::span<const F32Weights> blocks,
                      std::span<const float> importance, std::span<PanelGroup> out);

// Reads kPanel rows from column `first` on. A row without a tensor is zeros, as is what lies behind
// a row's end. Returns a tensor with a value that is not finite, if there is one.
struct TensorRow {
  const StoredTensor* tensor = nullptr;
  int row = 0;
};
const StoredTensor* read_superblock(std::span<const TensorRow, kPanel> rows, int first,
                                    std::span<F32Weights> out);

}  // namespace tandem
