#include "ops/quantized_group.h"

#include <cmath>
#include <cstring>
#include <utility>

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
void for_each_plane(const LevelLayout& layout, const GroupSlot& slot, const auto& visit) {
  const auto plane = [&](int place, int bits, int lowest) {
    const std::size_t first =
        std::size_t{1} * slot.outputs * (layout.block_at(slot.group) + place) + 4 * slot.output;
    for (int quad = 0; quad < kQuads; ++quad) {
      visit(quad, first + quad * bits / 8 * 4 * slot.outputs, quad * bits % 8, lowest,
            ((1U << bits) - 1) * kEachByte);
    }
  };
  plane(0, layout.low_bits(), 0);
  if (layout.high_bits() > 0) plane(layout.high_plane_at(), layout.high_bits(), layout.low_bits());
}

bool is_finite(const LevelLayout& layout, const QuantizedGroup& group) {
  float largest = 0;
  for (int part = 0; part < layout.parts; ++part) {
    largest += std::abs(group.scale(part)) * 128 + std::abs(group.offset(layout, part));
  }
  return std::isfinite(largest);
}

void pack_group(const LevelLayout& layout, const QuantizedGroup& from, const GroupSlot& slot,
                std::byte* out) {
  for_each_plane(
      layout, slot, [&](int quad, std::size_t at, int shift, int lowest, std::uint32_t mask) {
        const auto levels = load_as<std::uint32_t>(&from.levels[4 * quad]);
        store_as(out + at, load_as<std::uint32_t>(out + at) | (levels >> lowest & mask) << shift);
      });
  pack_factors(layout, from, slot, out);
}

// These are loading's hot loops, so each layout gets its own.
template <int kFormat>
struct InOneFormat {
  static constexpr LevelLayout kLayout = level_layout(static_cast<WeightFormat>(kFormat));

  [[gnu::flatten]] static bool pack(std::span<const QuantizedGroup> from, GroupSlot slot,
                                    std::byte* out) {
    bool finite = true;
    for (const QuantizedGroup& group : from) {
      finite &= is_finite(kLayout, group);
      pack_group(kLayout, group, slot, out);
      ++slot.group;
    }
    return finite;
  }

  [[gnu::flatten]] static void unpack(GroupSlot slot, const std::byte* from,
                                      std::span<QuantizedGroup> out) {
    for (QuantizedGroup& group : out) {
      group = unpack_group(kLayout, slot, from);
      ++slot.group;
    }
  }
};

constexpr int kFirstQuantized = static_cast<int>(WeightFormat::kInt8);
constexpr auto kPackers = []<int... kIndex>(std::integer_sequence<int, kIndex...> /*all*/) {
  return std::array{std::pair{&InOneFormat<kFirstQuantized + kIndex>::pack,
                              &InOneFormat<kFirstQuantized + kIndex>::unpack}...};
}(std::make_integer_sequence<int, kPackedFormats - kFirstQuantized>());

}  // namespace

bool pack_groups(WeightFormat format, std::span<const QuantizedGroup> from, GroupSlot slot,
                 std::byte* out) {
  return kPackers.at(static_cast<int>(format) - kFirstQuantized).first(from, slot, out);
}

void unpack_groups(WeightFormat format, GroupSlot slot, const std::byte* from,
                   std::span<QuantizedGroup> out) {
  kPackers.at(static_cast<int>(format) - kFirstQuantized).second(slot, from, out);
}

void pack_panel_groups(WeightFormat format, std::span<const PanelGroup> from, int first_group,
                       std::byte* panel) {
  for (int group = first_group; const PanelGroup& each : from) {
    for (int column = 0; column < kPanel; ++column)
      pack_groups(format, {&each[column], 1}, {kPanel, column, group}, panel);
    ++group;
  }
}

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

void pack_factors(const LevelLayout& layout, const QuantizedGroup& from, const GroupSlot& slot,
                  std::byte* out) {
  for_each_factor(layout, from, slot, [&](Factor type, std::size_t at, float factor) {
    if (type == Factor::kF32) return store_as(out + at, factor);
    if (type == Factor::kByte) return store_as(out + at, static_cast<std::int8_t>(factor));
    store_as(out + at, type == Factor::kF16 ? to_f16(factor) : to_bf16(factor));
  });
}

QuantizedGroup unpack_group(const LevelLayout& layout, const GroupSlot& slot,
                            const std::byte* from) {
  QuantizedGroup found;
  for_each_plane(
      layout, slot, [&](int quad, std::size_t at, int shift, int lowest, std::uint32_t mask) {
        std::uint8_t* levels = &found.levels[4 * quad];
        store_as(levels, load_as<std::uint32_t>(levels) |
                             (load_as<std::uint32_t>(from + at) >> shift & mask) << lowest);
      });
  for_each_factor(layout, found, slot, [&](Factor type, std::size_t at, float& factor) {
    if (type == Factor::kF32) {
      factor = load_as<float>(from + at);
    } else if (type == Factor::kByte) {
      factor = load_as<std::int8_t>(from + at);
    } else {
      const auto bits = load_as<std::uint16_t>(from + at);
      factor = type == Factor::kF16 ? from_f16(bits) : from_bf16(bits);
    }
  });
  return found;
}

}  // namespace tandem
