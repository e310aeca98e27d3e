#include "checkpoint/gguf/tensor_types.h"

#include <algorithm>
#include <array>

#include "ops/stored_values.h"

namespace tandem::gguf {
namespace {

constexpr TensorType kPlainTypes[] = {
    {.id = 0, .name = "F32", .block_bytes = 4, .plain = StoredType::kF32},
    {.id = 1, .name = "F16", .block_bytes = 2, .plain = StoredType::kF16},
    {.id = 30, .name = "BF16", .block_bytes = 2, .plain = StoredType::kBf16},
};

constexpr std::pair<std::uint32_t, std::string_view> kUnreadTypes[] = {
    {9, "Q8_1"},  {15, "Q8_K"}, {24, "I8"},       {25, "I16"},      {26, "I32"},
    {27, "I64"},  {28, "F64"},  {31, "Q4_0_4_4"}, {32, "Q4_0_4_8"}, {33, "Q4_0_8_8"},
    {41, "Q1_0"}, {42, "Q2_0"}, {43, "F8_E4M3"}};

}  // namespace

void TensorType::read_floats(const std::byte* row, int first, std::span<float> out,
                             float scale) const {
  if (plain) return tandem::read_floats({.type = *plain, .data = row}, 0, first, out);
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(row);
  const int step = format ? kGroup : block_values;
  const LevelLayout layout = level_layout(format.value_or(WeightFormat::kInt8));
  std::array<float, kLargestBlock> values;
  for (int index = first / step, skipped = first % step; !out.empty(); ++index, skipped = 0) {
    if (format) {
      QuantizedGroup group;
      read_groups(bytes, index, {&group, 1});
      group.common_scale *= scale;
      dequantize(layout, group, std::span(values).first<kGroup>());
    } else {
      decode_block(bytes + std::size_t{1} * index * block_bytes, values.data());
    }
    const std::size_t count = std::min<std::size_t>(out.size(), step - skipped);
    std::copy_n(&values[skipped], count, out.begin());
    out = out.subspan(count);
  }
}

const TensorType* find_tensor_type(std::uint32_t id) {
  for (const auto types :
       {std::span<const TensorType>(kPlainTypes), level_types(), decoded_types()}) {
    const auto found = std::ranges::find(types, id, &TensorType::id);
    if (found != types.end()) return &*found;
  }
  return nullptr;
}

std::string name_unread_type(std::uint32_t id) {
  for (const auto& [known, name] : kUnreadTypes) {
    if (known == id) return std::string(name);
  }
  return "number " + std::to_string(id);
}

}  // namespace tandem::gguf
