#pragma once

// The types of GGUF's tensors. A row is a run of blocks, each of which decodes by itself.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/stored_tensor.h"
#include "ops/quantized_group.h"

namespace tandem::gguf {

inline constexpr int kLargestBlock = 256;  // values

struct TensorType {
  std::uint32_t id = 0;
  std::string_view name;
  int block_values = 1;
  int block_bytes = 0;

  // A type has levels that a packed format holds, or is plain floats, or else only decodes to them.
  std::optional<WeightFormat> format;
  void (*read_groups)(const std::uint8_t* row, int first_group,
                      std::span<QuantizedGroup> out) = nullptr;
  std::optional<StoredType> plain;
  void (*decode_block)(const std::uint8_t* block, float* out) = nullptr;

  bool is_quantized() const { return block_values > 1; }
  // Values of a row from `first` on, each times `scale`, which only NVFP4 may have.
  void read_floats(const std::byte* row, int first, std::span<float> out, float scale = 1) const;
};

std::span<const TensorType> level_types();
std::span<const TensorType> decoded_types();

// Null for one that Tandem does not read.
const TensorType* find_tensor_type(std::uint32_t id);
std::string name_unread_type(std::uint32_t id);

}  // namespace tandem::gguf
