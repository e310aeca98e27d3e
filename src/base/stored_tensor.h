#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "base/file.h"

namespace tandem {

class EncodedTensor;

// kF8 is e4m3, without infinities.
enum class StoredType { kF32, kF16, kBf16, kF8 };

constexpr std::size_t stored_bytes(StoredType type) {
  if (type == StoredType::kF8) return 1;
  return type == StoredType::kF32 ? 4 : 2;
}

struct BlockShape {
  int rows = 0;
  int columns = 0;
};

// A factor for each block of a matrix, row-major.
struct BlockScales {
  BlockShape block;
  StoredType type = StoredType::kF32;
  const std::byte* data = nullptr;
  int first_row = 0;  // of the matrix, where only a slice of it is in hand
  const MappedFile* file = nullptr;
};

// A row-major matrix or a vector (one row) as a checkpoint stores it. It may be unaligned.
struct StoredTensor {
  StoredType type = StoredType::kF32;
  int rows = 0;
  int columns = 0;
  const std::byte* data = nullptr;   // null if only the shape is of interest
  const MappedFile* file = nullptr;  // null if the bytes are not in a mapped file
  std::string_view name;
  std::optional<BlockScales> scales;
  // If set, the values are its rows from `first_row` on, and `type` and `data` mean nothing.
  const EncodedTensor* encoded = nullptr;
  int first_row = 0;

  std::size_t row_bytes() const { return columns * stored_bytes(type); }
  const std::byte* row(int index) const { return data + index * row_bytes(); }
  StoredTensor slice_rows(int first, int count) const {
    StoredTensor slice = *this;
    slice.rows = count;
    slice.data = data != nullptr ? row(first) : nullptr;
    if (slice.scales) slice.scales->first_row += first;
    slice.first_row += first;
    return slice;
  }
};

inline StoredTensor stored_floats(std::span<const float> values, int rows, int columns) {
  return {.rows = rows, .columns = columns, .data = std::as_bytes(values).data()};
}

}  // namespace tandem
