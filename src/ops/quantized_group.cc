#include "ops/quantized_group.h"

#include <cmath>
#include <cstring>

#include "ops/scalar/float_bits.h"

namespace tandem {
namespace {

constexpr int kQuads = kGroup / 4;
constexpr std::uint32_t kEachByte = 0x01010101;

template <typename T>
T load_as(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(value));
  return value;
}

void store_as(void* to, const auto value) { std::memcpy(to, &value, sizeof(value)); }

// Calls visit(type, byte, factor) for each of a group's factors.
void for_each_factor(const LevelLayout& layout, auto& group, const GroupSlot& slot,
                     const auto& visit) {
  const auto at = [&](Factor type, int place, auto& factor) {
    if (type == Factor::kNone) return;
    visit(type, std::size_t{1} * place * slot.outputs + slot.output * factor_bytes(type), factor);
  };
  const int block = layout.block_at(slot.group);
  for (int part = 0; part < layout.parts; ++part) {
    at(layout.scale, block + layout.scale_at(part), group.scales[part]);
    at(layout.offset, block + layout.offset_at(part), group.offsets[part]);
  }
  const int commons = layout.commons_at(slot.group);
  at(layout.common, commons, group.common_scale);
  if (layout.has_offsets())
    at(layout.common, commons + factor_bytes(layout.common), group.common_offset);
}

// Calls visit(quad, byte of its word, shift within that word, shift within a level, mask) for each
// plane of each quad.
void for_each_plane(const LevelLayout& layout, int group, int column, const auto& visit) {
  const auto plane = [&](int place, int bits, int lowest) {
    const std::size_t first = std::size_t{kPanel} * (layout.block_at(group) + place) + 4 * column;
    for (int quad = 0; quad < kQuads; ++quad) {
      visit(quad, first + quad * bits / 8 * 4 * kPanel, quad * bits % 8, lowest,
            ((1U << bits) - 1) * kEachByte);
    }
  };
  plane(0, layout.low_bits(), 0);
  if (layout.high_bits() > 0) plane(layout.high_plane_at(), layout.high_bits(), layout.low_bits());
}

}  // namespace

void dequantize(const LevelLayout& layout, const QuantizedGroup& group,
                std::span<float, kGroup> out) {
  for (int part = 0, i = 0; part < layout.parts; ++part) {
    const float scale = group.scale(part);
    const float offset = group.offset(layout, part);
    for (; i < (part + 1) * kGroup / layout.parts; ++i) {
      out[i] = scale * static_cast<float>(group.value(layout, i)) + offset;
    }
  }
}

bool is_finite(const LevelLayout& layout, const QuantizedGroup& group) {
  float largest = 0;
  for (int part = 0; part < layout.parts; ++part) {
    largest += std::abs(group.scale(part)) * 128 + std::abs(group.offset(layout, part));
  }
  return std::isfinite(largest);
}

void pack_factors(const LevelLayout& layout, const QuantizedGroup& from, const GroupSlot& slot,
                  std::byte* out) {
  for_each_factor(layout, from, slot, [&](Factor type, std::size_t at, float factor) {
    if (type == Factor::kF32) return store_as(out + at, factor);
    if (type == Factor::kByte) return store_as(out + at, static_cast<std::int8_t>(factor));
    store_as(out + at, type == Factor::kF16 ? to_f16(factor) : to_bf16(factor));
  });
}

void pack_group(const LevelLayout& layout, const QuantizedGroup& from, std::byte* panel, int group,
                int column) {
  for_each_plane(layout, group, column,
                 [&](int quad, std::size_t at, int shift, int lowest, std::uint32_t mask) {
                   const auto levels = load_as<std::uint32_t>(&from.levels[4 * quad]);
                   store_as(panel + at, load_as<std::uint32_t>(panel + at) |
                                            (levels >> lowest & mask) << shift);
                 });
  pack_factors(layout, from, {kPanel, column, group}, panel);
}

QuantizedGroup unpack_group(const LevelLayout& layout, const std::byte* panel, int group,
                            int column) {
  QuantizedGroup found;
  for_each_plane(layout, group, column,
                 [&](int quad, std::size_t at, int shift, int lowest, std::uint32_t mask) {
                   std::uint8_t* levels = &found.levels[4 * quad];
                   store_as(levels, load_as<std::uint32_t>(levels) |
                                        (load_as<std::uint32_t>(panel + at) >> shift & mask)
                                            << lowest);
                 });
  for_each_factor(layout, found, {kPanel, column, group},
                  [&](Factor type, std::size_t at, float& factor) {
                    if (type == Factor::kF32) {
                      factor = load_as<float>(panel + at);
                    } else if (type == Factor::kByte) {
                      factor = load_as<std::int8_t>(panel + at);
                    } else {
                      const auto bits = load_as<std::uint16_t>(panel + at);
                      factor = type == Factor::kF16 ? from_f16(bits) : from_bf16(bits);
                    }
                  });
  return found;
}

}  // namespace tandem
