#pragma once

// Reads a lane's share of a quantized strip, as layout.h describes it.

#include "backends/cuda/kernels/exact_math.h"

namespace tandem::cuda {

using Registers = Run<std::uint32_t, 4>;

// Each level's bits in this plane, moved up to `kLowestBit` of its byte.
template <int kBits, int kLowestBit>
DEVICE Registers load_plane(const std::byte* plane) {
  constexpr int kWords = (kBits + 1) / 2;
  const int lane = lane_index();
  auto words = load_run<kWords>(reinterpret_cast<const std::uint32_t*>(plane) + lane * kBits / 2);
  if constexpr (kBits == 1) words.at[0] >>= lane % 2 * 4;
  Registers out;
  UNROLL for (int r = 0; r < 4; ++r) {
    const std::uint32_t word = words.at[r * kBits / 8];
    const int shift = r * kBits % 8 - kLowestBit;
    out.at[r] = (shift >= 0 ? word >> max(shift, 0) : word << max(-shift, 0)) &
                ((1U << kBits) - 1) * 0x01010101 << kLowestBit;
  }
  return out;
}

template <Codebook kCodebook>
constexpr std::uint32_t table_word(int index) {
  std::uint32_t word = 0;
  for (int i = 0; i < 4; ++i) {
    const auto byte = static_cast<std::uint8_t>(
        (kCodebook == Codebook::kIq4 ? kIq4Values : kFp4Values)[4 * index + i]);
    word |= std::uint32_t{byte} << 8 * i;
  }
  return word;
}

template <Codebook kCodebook>
DEVICE Registers look_up(const std::byte* plane) {
  constexpr std::uint32_t kTable[] = {table_word<kCodebook>(0), table_word<kCodebook>(1),
                                      table_word<kCodebook>(2), table_word<kCodebook>(3)};
  const auto words = load_run<2>(reinterpret_cast<const std::uint32_t*>(plane) + 2 * lane_index());
  Registers out;
  UNROLL for (int r = 0; r < 4; ++r) {
    const std::uint32_t word = words.at[r / 2];
    const std::uint32_t within_half = (word & 0x77777777) >> r % 2 * 16;
    const std::uint32_t which_half = ((word >> 1 & 0x44444444) | 0x32103210) >> r % 2 * 16;
    out.at[r] = __byte_perm(__byte_perm(kTable[0], kTable[1], within_half),
                            __byte_perm(kTable[2], kTable[3], within_half), which_half);
  }
  return out;
}

// Centred levels go to the top of their bytes to be signed, and then count 2 to this power.
constexpr int value_shift(const LevelLayout& layout) {
  return layout.codebook == Codebook::kCentred ? 8 - layout.bits : 0;
}

template <WeightFormat kFormat>
DEVICE Registers load_values(const std::byte* block) {
  constexpr LevelLayout kLayout = level_layout(kFormat);
  if constexpr (kLayout.has_table()) {
    return look_up<kLayout.codebook>(block);
  } else {
    Registers values = load_plane<kLayout.low_bits(), value_shift(kLayout)>(block);
    if constexpr (kLayout.high_bits() > 0) {
      constexpr int kPlane = kLayout.high_plane_at() * kStripOutputs;
      const Registers high =
          load_plane<kLayout.high_bits(), value_shift(kLayout) + kLayout.low_bits()>(block +
                                                                                     kPlane);
      UNROLL for (int r = 0; r < 4; ++r) values.at[r] |= high.at[r];
    }
    return values;
  }
}

// Of a lane's two outputs. `place` counts bytes as a LevelLayout does.
template <Factor kType>
DEVICE Run<float, 2> load_factors(const std::byte* strip, int place) {
  const std::byte* at = strip + place * kStripOutputs + lane_index() / 4 * 2 * factor_bytes(kType);
  if constexpr (kType == Factor::kF32) {
    return load_run<2>(reinterpret_cast<const float*>(at));
  } else if constexpr (kType == Factor::kByte) {
    const auto pair = load_run<2>(reinterpret_cast<const std::int8_t*>(at));
    return {{static_cast<float>(pair.at[0]), static_cast<float>(pair.at[1])}};
  } else {
    const std::uint32_t pair = *reinterpret_cast<const std::uint32_t*>(at);
    if (kType == Factor::kBf16) return {{widen_bf16(pair), widen_upper_bf16(pair)}};
    return {{widen_f16(pair & 0xffff), widen_f16(pair >> 16)}};
  }
}

// Of one part of a group, for a lane's two outputs.
struct PartFactors {
  Run<float, 2> scales;
  Run<float, 2> offsets;
};

template <WeightFormat kFormat>
DEVICE PartFactors load_part_factors(const std::byte* strip, int group, int part) {
  constexpr LevelLayout kLayout = level_layout(kFormat);
  const int block = kLayout.block_at(group);
  const auto multiply = [](Run<float, 2>& pair, const Run<float, 2>& by) {
    pair = {{pair.at[0] * by.at[0], pair.at[1] * by.at[1]}};
  };
  PartFactors found{load_factors<kLayout.scale>(strip, block + kLayout.scale_at(part))};
  if constexpr (kLayout.has_offsets()) {
    found.offsets = load_factors<kLayout.offset>(strip, block + kLayout.offset_at(part));
    if constexpr (kLayout.zero_point) multiply(found.offsets, found.scales);
  }
  if constexpr (kLayout.has_commons()) {
    const int commons = kLayout.commons_at(group);
    multiply(found.scales, load_factors<kLayout.common>(strip, commons));
    if constexpr (kLayout.has_offsets()) {
      multiply(found.offsets,
               load_factors<kLayout.common>(strip, commons + factor_bytes(kLayout.common)));
    }
  }
  return found;
}

}  // namespace tandem::cuda
