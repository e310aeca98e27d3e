#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "checkpoint/gguf/metadata.h"
#include "checkpoint/gguf/tensor_types.h"

namespace tandem::gguf {

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr std::size_t kMostHeaderBytes = 64 << 20;

struct Tensor {
  std::string_view name;
  std::vector<std::int64_t> shape;  // outermost first, as in PyTorch
  const TensorType* type = nullptr;
  int rows = 1;                      // in all dimensions but the last
  std::uint64_t offset = 0;          // from the start of its file
  const MappedFile* file = nullptr;  // null if only the header is here

  int columns() const { return static_cast<int>(shape.back()); }
  std::uint64_t row_bytes() const {
    return std::uint64_t{1} * columns() / type->block_values * type->block_bytes;
  }
  std::uint64_t bytes() const { return rows * row_bytes(); }
  const std::byte* row(int index) const {
    return file->bytes().data() + offset + index * row_bytes();
  }
};

// It points into the bytes that it was parsed from.
struct Header {
  Metadata metadata;
  std::vector<Tensor> tensors;  // by offset; no two overlap
  std::size_t bytes = 0;
};

// The bytes end within a header that has been sound so far.
class HeaderCutShort : public Error {
 public:
  using Error::Error;
};

// `start` is a file, or its first bytes. `origin` names it in errors.
Header parse_header(std::string_view start, const std::string& origin);

}  // namespace tandem::gguf
