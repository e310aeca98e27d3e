#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "base/file.h"

namespace tandem {

enum class StoredType { kF32, kF16, kBf16 };

// A row-major matrix or a vector (one row) as a checkpoint stores it. It may be unaligned.
struct StoredTensor {
  StoredType type = StoredType::kF32;
  int rows = 0;
  int columns = 0;
  const std::byte* data = nullptr;
  const MappedFile* file = nullptr;  // null if the bytes are not in a mapped file
  std::string_view name;

  std::size_t row_bytes() const {
    return static_cast<std::size_t>(columns) * (type == StoredType::kF32 ? 4 : 2);
  }
  const std::byte* row(int index) const { return data + index * row_bytes(); }
  // Says that the rows will not be read again soon.
  void release() const {
    if (file != nullptr) file->release({data, rows * row_bytes()});
  }
};

}  // namespace tandem
