#include "ops/stored_values.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "ops/encoded_tensor.h"
#include "ops/scalar/float_bits.h"

namespace tandem {
namespace {

constexpr auto kF8Values = [] {
  std::array<float, 256> values{};
  for (int bits = 0; bits < 128; ++bits) {
    const int exponent = bits >> 3;
    const int fraction = bits & 7;
    const int steps = exponent == 0 ? fraction : (8 + fraction) << (exponent - 1);
    values[bits] = static_cast<float>(steps) * 0x1p-9F;
    values[bits + 128] = -values[bits];
  }
  values[127] = values[255] = __builtin_nanf("");
  return values;
}();

template <float (*kWiden)(std::uint16_t)>
void widen_halves(const std::byte* from, std::span<float> out) {
  for (std::size_t i = 0; i < out.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, from + 2 * i, 2);
    out[i] = kWiden(bits);
  }
}

void widen(StoredType type, const std::byte* values, std::size_t first, std::span<float> out) {
  const std::byte* from = values + first * stored_bytes(type);
  switch (type) {
    case StoredType::kF32:
      std::memcpy(out.data(), from, out.size_bytes());
      return;
    case StoredType::kF16:
      return widen_halves<from_f16>(from, out);
    case StoredType::kBf16:
      return widen_halves<from_bf16>(from, out);
    case StoredType::kF8:
      for (float& value : out) value = kF8Values[std::to_integer<int>(*from++)];
  }
}

// Like widen(), but through `file` if there is one. Returns false if that no longer has the values.
bool widen_from(const MappedFile* file, StoredType type, const std::byte* values, std::size_t first,
                std::span<float> out) {
  if (file == nullptr) {
    widen(type, values, first, out);
    return true;
  }
  std::array<std::byte, 16 << 10> buffer;
  const std::size_t size = stored_bytes(type);
  while (!out.empty()) {
    const std::size_t count = std::min(out.size(), buffer.size() / size);
    if (!file->copy(values + first * size, std::span(buffer).first(count * size))) return false;
    widen(type, buffer.data(), 0, out.first(count));
    out = out.subspan(count);
    first += count;
  }
  return true;
}

bool apply_scales(const MappedFile* file, const StoredTensor& tensor, int row, int first,
                  std::span<float> values) {
  const BlockScales& scales = *tensor.scales;
  const BlockShape block = scales.block;
  const std::size_t blocks_in_row = divide_up(tensor.columns, block.columns);
  while (!values.empty()) {
    float scale = 0;
    const std::size_t index =
        (scales.first_row + row) / block.rows * blocks_in_row + first / block.columns;
    if (!widen_from(file, scales.type, scales.data, index, {&scale, 1})) return false;
    const int count =
        std::min(static_cast<int>(values.size()), block.columns - first % block.columns);
    for (float& value : values.first(count)) value *= scale;
    values = values.subspan(count);
    first += count;
  }
  return true;
}

}  // namespace

void read_floats(const StoredTensor& tensor, int row, int first, std::span<float> out) {
  if (tensor.encoded != nullptr)
    return tensor.encoded->read_floats(tensor.first_row + row, first, out);
  widen(tensor.type, tensor.row(row), first, out);
  if (tensor.scales) apply_scales(nullptr, tensor, row, first, out);
}

bool fetch_row(const StoredTensor& tensor, int row, std::span<float> out) {
  if (tensor.encoded != nullptr) return tensor.encoded->fetch_row(tensor.first_row + row, out);
  return widen_from(tensor.file, tensor.type, tensor.row(row), 0, out) &&
         (!tensor.scales || apply_scales(tensor.scales->file, tensor, row, 0, out));
}

void refuse_cut_short(const StoredTensor& tensor) {
  fail("tensor {} can no longer be read: {} has been cut short, or its disk has failed. Restore it",
       tensor.name, tensor.file != nullptr ? tensor.file->path().filename().string() : "its file");
}

void release(const StoredTensor& tensor) {
  if (tensor.encoded != nullptr) return tensor.encoded->release(tensor.first_row, tensor.rows);
  if (tensor.file != nullptr) tensor.file->release({tensor.data, tensor.rows * tensor.row_bytes()});
}

bool all_finite(std::span<const float> values) {
  int infinite = 0;
  for (const float value : values) infinite |= !(std::abs(value) <= FLT_MAX);
  return infinite == 0;
}

void refuse_not_finite(const StoredTensor& tensor) {
  fail("tensor {} holds NaN or infinity. Download the checkpoint again, or use another",
       tensor.name);
}

void read_transposed(const StoredTensor& tensor, std::span<float> out) {
  std::vector<float> values(tensor.columns);
  for (int row = 0; row < tensor.rows; ++row) {
    read_floats(tensor, row, 0, values);
    if (!all_finite(values)) refuse_not_finite(tensor);
    for (std::size_t i = 0; i < values.size(); ++i) out[i * tensor.rows + row] = values[i];
  }
}

}  // namespace tandem
