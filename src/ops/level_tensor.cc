#include "ops/level_tensor.h"

#include <cmath>

#include "ops/scalar/float_bits.h"

namespace tandem {

LevelTensor draw_levels(WeightFormat format, int rows, int columns, std::minstd_rand& random) {
  const LevelLayout layout = level_layout(format);
  const int largest_value = layout.codebook == Codebook::kIq4 ? 128 : 1 << layout.bits;
  const float usual =
      1 / std::sqrt(static_cast<float>(columns)) / static_cast<float>(largest_value);
  const auto below = [&](int limit) { return static_cast<int>(random() >> 4) % limit; };
  const auto factor = [&](Factor type, float spread) {
    if (type == Factor::kNone) return 0.0F;
    if (type == Factor::kByte) return static_cast<float>(below(256) - 128);
    const float value = static_cast<float>(below(1 << 24) - (1 << 23)) * 0x1p-23F * spread;
    if (type == Factor::kF16) return from_f16(to_f16(value));
    return type == Factor::kBf16 ? from_bf16(to_bf16(value)) : value;
  };
  LevelTensor tensor(format, rows, columns);
  for (int row = 0; row < rows; ++row) {
    QuantizedGroup group;
    for (int index = 0; QuantizedGroup & out : tensor.row(row)) {
      if (layout.has_commons() && index++ % kSuperGroups == 0) {
        group.common_scale = factor(layout.common, usual / 64);
        if (layout.has_offsets()) group.common_offset = factor(layout.common, usual / 8);
      }
      for (int part = 0; part < layout.parts; ++part) {
        group.scales[part] = factor(layout.scale, layout.has_commons() ? 128 : usual);
        group.offsets[part] = factor(layout.offset, 8 * usual);
      }
      for (std::uint8_t& level : group.levels) level = below(1 << layout.bits);
      out = group;
    }
  }
  return tensor;
}

}  // namespace tandem
