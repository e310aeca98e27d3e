#pragma once

// One output's group of quantized weights as plain numbers, and its place in a packed panel.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/level_layout.h"

namespace tandem {

// Each factor must be a number that the layout's type for it can hold.
struct QuantizedGroup {
  std::uint8_t levels[kGroup] = {};  // from 0, whatever the codebook
  float scales[2] = {};              // of each part
  float offsets[2] = {};
  float common_scale = 1;  // the same throughout a superblock
  float common_offset = 1;

  int value(const LevelLayout& layout, int input) const {
    const int level = levels[input];
    if (layout.has_table())
      return (layout.codebook == Codebook::kIq4 ? kIq4Values : kFp4Values)[level];
    return layout.codebook == Codebook::kCentred ? level - (1 << (layout.bits - 1)) : level;
  }
  float scale(int part) const { return scales[part] * common_scale; }
  float offset(const LevelLayout& layout, int part) const {
    return offsets[part] * (layout.zero_point ? scales[part] : common_offset);
  }
};

void dequantize(const LevelLayout& layout, const QuantizedGroup& group,
                std::span<float, kGroup> out);

// A group of one of the `outputs` outputs that lie side by side: kPanel in a panel.
struct GroupSlot {
  int outputs;
  int output;
  int group;
};
void pack_factors(const LevelLayout& layout, const QuantizedGroup& from, const GroupSlot& slot,
                  std::byte* out);

// In a plane of b bits, a column's 32-bit word holds 8 / b quads of consecutive inputs: byte i has
// input i of each, from the lowest bits up. `out` must start as zeros.
// `slot` is that of the first. Returns false if some level would give a weight that is not finite.
bool pack_groups(WeightFormat format, std::span<const QuantizedGroup> from, GroupSlot slot,
                 std::byte* out);
void unpack_groups(WeightFormat format, GroupSlot slot, const std::byte* from,
                   std::span<QuantizedGroup> out);
QuantizedGroup unpack_group(const LevelLayout& layout, const GroupSlot& slot,
                            const std::byte* from);

// One group of each of a panel's outputs.
using PanelGroup = std::array<QuantizedGroup, kPanel>;
void pack_panel_groups(WeightFormat format, std::span<const PanelGroup> from, int first_group,
                       std::byte* panel);

}  // namespace tandem
