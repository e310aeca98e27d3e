#include "kernels/quantize.h"

#include <array>
#include <cmath>
#include <cstring>

#include "kernels/isa/float_bits.h"

// Inner loops run across a panel's columns, so that they vectorize without reordering a sum.

namespace tandem {
namespace {

using Columns = std::array<float, kPanel>;

// Each column's value of the largest magnitude, with its sign.
Columns extremes_of(const F32Weights& block) {
  Columns extremes{};
  for (const auto& row : block.values) {
    for (int c = 0; c < kPanel; ++c) {
      extremes[c] = std::abs(row[c]) > std::abs(extremes[c]) ? row[c] : extremes[c];
    }
  }
  return extremes;
}

float inverse_of(float scale) { return std::abs(scale) > kSmallestGroup ? 1 / scale : 0; }

float nearest_level(float x, float lowest, float highest) {
  x = x > lowest ? x : lowest;
  x = x < highest ? x : highest;
  return (x + kRoundingShift) - kRoundingShift;
}

// Ors `row`'s levels, made unsigned, into each column's word at bit `shift`.
void place_levels(const float (&row)[kPanel], const Columns& inverses, float lowest, float highest,
                  int shift, std::array<std::uint32_t, kPanel>& words) {
  for (int c = 0; c < kPanel; ++c) {
    const float level = nearest_level(row[c] * inverses[c], lowest, highest);
    words[c] |= static_cast<std::uint32_t>(static_cast<int>(level + highest + 1)) << shift;
  }
}

void quantize(const F32Weights& block, Bf16Weights& out) {
  for (int i = 0; i < kGroup; i += 2) {
    for (int c = 0; c < kPanel; ++c) {
      out.values[i / 2][c][0] = to_bf16(block.values[i][c]);
      out.values[i / 2][c][1] = to_bf16(block.values[i + 1][c]);
    }
  }
}

void quantize(const F32Weights& block, Int8Weights& out) {
  const Columns extremes = extremes_of(block);
  Columns inverses;
  for (int c = 0; c < kPanel; ++c) {
    out.scales[c] = to_bf16(std::abs(extremes[c]) / 127);
    inverses[c] = inverse_of(from_bf16(out.scales[c]));
  }
  for (int quad = 0; quad < kGroup / 4; ++quad) {
    std::array<std::uint32_t, kPanel> words{};
    for (int i = 0; i < 4; ++i) {
      place_levels(block.values[4 * quad + i], inverses, -127, 127, 8 * i, words);
    }
    std::memcpy(out.values[quad], words.data(), sizeof(words));
  }
}

// Tries a few grids that put the extreme near level -8, fits each one's scale by least squares, and
// keeps the one with the least error.
Columns int4_scales(const F32Weights& block) {
  const Columns extremes = extremes_of(block);
  Columns scales{};
  Columns best_gains{};
  for (const float extreme_level : {-8.0F, -7.4F, -8.6F}) {
    Columns inverses;
    for (int c = 0; c < kPanel; ++c) inverses[c] = inverse_of(extremes[c]) * extreme_level;
    Columns products{};
    Columns squares{};
    for (const auto& row : block.values) {
      for (int c = 0; c < kPanel; ++c) {
        const float level = nearest_level(row[c] * inverses[c], -8, 7);
        products[c] += level * row[c];
        squares[c] += level * level;
      }
    }
    for (int c = 0; c < kPanel; ++c) {
      const float scale = products[c] * inverse_of(squares[c]);
      const float gain = scale * products[c];
      scales[c] = gain > best_gains[c] ? scale : scales[c];
      best_gains[c] = gain > best_gains[c] ? gain : best_gains[c];
    }
  }
  return scales;
}

void quantize(const F32Weights& block, Int4Weights& out) {
  const Columns scales = int4_scales(block);
  Columns inverses;
  for (int c = 0; c < kPanel; ++c) {
    out.scales[c] = to_bf16(scales[c]);
    inverses[c] = inverse_of(from_bf16(out.scales[c]));
  }
  for (int octet = 0; octet < kGroup / 8; ++octet) {
    std::array<std::uint32_t, kPanel> words{};
    for (int i = 0; i < 8; ++i) {
      place_levels(block.values[8 * octet + i], inverses, -8, 7, i % 4 * 8 + i / 4 * 4, words);
    }
    std::memcpy(out.values[octet], words.data(), sizeof(words));
  }
}

}  // namespace

void quantize_block(const F32Weights& block, Precision precision, std::byte* out) {
  switch (precision) {
    case Precision::kF32:
      std::memcpy(out, &block, sizeof(block));
      return;
    case Precision::kBf16:
      return quantize(block, *reinterpret_cast<Bf16Weights*>(out));
    case Precision::kInt8:
      return quantize(block, *reinterpret_cast<Int8Weights*>(out));
    case Precision::kInt4:
      return quantize(block, *reinterpret_cast<Int4Weights*>(out));
  }
}

}  // namespace tandem
