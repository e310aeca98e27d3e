#pragma once

#include <optional>

namespace tandem::cuda {

// Choices that a back end otherwise makes by itself. They are for checks and benchmarks, and none
// changes a bit.
struct Tuning {
  std::optional<int> linear_tile;  // wherever it fits the product
  std::optional<int> attention_tile;
  std::optional<int> ring_bytes;
};

}  // namespace tandem::cuda
