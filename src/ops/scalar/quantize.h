#pragma once

// Turns floats into a block of weights. Each instruction set builds this same text. Inner loops run
// across a panel's columns, so that they vectorize without reordering a sum.

#include <cstddef>

#include "ops/layout.h"
#include "ops/scalar/float_bits.h"

namespace tandem {

struct Columns {
  float of[kPanel] = {};
};

// Each column's value of the largest magnitude, with its sign.
static inline Columns extremes_of(const F32Weights& block) {
  Columns extremes;
  for (const auto& row : block.values) {
    for (int c = 0; c < kPanel; ++c) {
      const float kept = extremes.of[c];
      extremes.of[c] = __builtin_fabsf(row[c]) > __builtin_fabsf(kept) ? row[c] : kept;
    }
  }
  return extremes;
}

static inline float inverse_of(float scale) {
  return __builtin_fabsf(scale) > kSmallestGroup ? 1 / scale : 0;
}

// It clamps the shifted float's bits, because GCC finds no vector minimum of floats.
static inline float nearest_level(float x, float lowest, float highest) {
  const auto shifted = [](float y) { return __builtin_bit_cast(int, y + kRoundingShift); };
  int bits = shifted(x);
  bits = bits > shifted(lowest) ? bits : shifted(lowest);
  bits = bits < shifted(highest) ? bits : shifted(highest);
  return __builtin_bit_cast(float, bits) - kRoundingShift;
}

// Writes the scales, and the levels made unsigned. Four inputs take a word's four bytes, and if
// they are nibbles, the next four take the upper halves.
template <int kBits, typename Weights>
static inline void write_levels(const F32Weights& block, const Columns& scales, Weights& out) {
  constexpr int kPerWord = 32 / kBits;
  constexpr float kCentre = 1 << (kBits - 1);
  Columns inverses;
  for (int c = 0; c < kPanel; ++c) {
    out.scales[c] = to_bf16(scales.of[c]);
    inverses.of[c] = inverse_of(from_bf16(out.scales[c]));
  }
  for (int word = 0; word < kGroup / kPerWord; ++word) {
    std::uint32_t words[kPanel] = {};
    for (int i = 0; i < kPerWord; ++i) {
      const auto& row = block.values[kPerWord * word + i];
      for (int c = 0; c < kPanel; ++c) {
        const float level = nearest_level(row[c] * inverses.of[c], -kCentre, kCentre - 1);
        words[c] |= static_cast<std::uint32_t>(static_cast<int>(level + kCentre))
                    << (i % 4 * 8 + i / 4 * 4);
      }
    }
    __builtin_memcpy(out.values[word], words, sizeof(words));
  }
}

static inline void quantize(const F32Weights& block, F32Weights& out) { out = block; }

static inline void quantize(const F32Weights& block, Bf16Weights& out) {
  for (int i = 0; i < kGroup; i += 2) {
    for (int c = 0; c < kPanel; ++c) {
      out.values[i / 2][c][0] = to_bf16(block.values[i][c]);
      out.values[i / 2][c][1] = to_bf16(block.values[i + 1][c]);
    }
  }
}

// Of the finest few grids that hold a column, one happens to lie nearest to its values. Choosing it
// takes a fifth off the squared error.
static inline void quantize(const F32Weights& block, Int8Weights& out) {
  constexpr int kGrids = 8;
  const Columns extremes = extremes_of(block);
  Columns scales;
  Columns least_errors;
  for (int grid = 0; grid < kGrids; ++grid) {
    Columns tried;
    Columns inverses;
    for (int c = 0; c < kPanel; ++c) {
      tried.of[c] = from_bf16(to_bf16(extremes.of[c] / 127) + grid);
      inverses.of[c] = inverse_of(tried.of[c]);
    }
    Columns errors;
    for (const auto& row : block.values) {
      for (int c = 0; c < kPanel; ++c) {
        const float level = row[c] * inverses.of[c];
        const float miss = level - nearest_integer(level);
        errors.of[c] += miss * miss;
      }
    }
    for (int c = 0; c < kPanel; ++c) {
      const float step = tried.of[c] * inverse_of(extremes.of[c]);
      const float error = errors.of[c] * step * step;
      const bool better = (grid == 0) | (error < least_errors.of[c]);
      scales.of[c] = better ? tried.of[c] : scales.of[c];
      least_errors.of[c] = better ? error : least_errors.of[c];
    }
  }
  write_levels<8>(block, scales, out);
}

// Tries a few grids that put the extreme near level -8, fits each one's scale by least squares, and
// keeps the one with the least error. Errors count by their weight's size: plain least squares
// clips the large weights, which costs more KL divergence than it saves.
static inline void quantize(const F32Weights& block, Int4Weights& out) {
  constexpr float kExtremeLevels[] = {-8.0F, -7.0F, -7.35F, -7.7F, -8.35F, -8.7F, -9.1F};
  const Columns extremes = extremes_of(block);
  Columns scales;
  Columns best_gains;
  for (const float extreme_level : kExtremeLevels) {
    Columns inverses;
    for (int c = 0; c < kPanel; ++c) inverses.of[c] = inverse_of(extremes.of[c]) * extreme_level;
    Columns products;
    Columns squares;
    for (const auto& row : block.values) {
      for (int c = 0; c < kPanel; ++c) {
        const float level = nearest_level(row[c] * inverses.of[c], -8, 7);
        const float weighted = level * __builtin_fabsf(row[c]);
        products.of[c] += weighted * row[c];
        squares.of[c] += weighted * level;
      }
    }
    for (int c = 0; c < kPanel; ++c) {
      const float scale = products.of[c] * inverse_of(squares.of[c]);
      const float gain = scale * products.of[c];
      scales.of[c] = gain > best_gains.of[c] ? scale : scales.of[c];
      best_gains.of[c] = gain > best_gains.of[c] ? gain : best_gains.of[c];
    }
  }
  write_levels<4>(block, scales, out);
}

// Transposes in squares of four, with vectors that every processor has.
static inline void read_block(const float* rows, std::size_t stride, F32Weights& block) {
  using Four = float __attribute__((vector_size(16)));
  for (int c = 0; c < kPanel; c += 4) {
    for (int first = 0; first < kGroup; first += 4) {
      Four square[4];
      for (int i = 0; i < 4; ++i) __builtin_memcpy(&square[i], rows + (c + i) * stride + first, 16);
      for (int round = 0; round < 2; ++round) {
        const Four zipped[] = {__builtin_shufflevector(square[0], square[2], 0, 4, 1, 5),
                               __builtin_shufflevector(square[0], square[2], 2, 6, 3, 7),
                               __builtin_shufflevector(square[1], square[3], 0, 4, 1, 5),
                               __builtin_shufflevector(square[1], square[3], 2, 6, 3, 7)};
        for (int i = 0; i < 4; ++i) square[i] = zipped[i];
      }
      for (int i = 0; i < 4; ++i) __builtin_memcpy(&block.values[first + i][c], &square[i], 16);
    }
  }
}

template <typename Weights>
static void pack_block(const float* rows, std::size_t stride, std::byte* out) {
  alignas(kCacheLine) F32Weights block;
  read_block(rows, stride, block);
  quantize(block, *reinterpret_cast<Weights*>(out));
}

}  // namespace tandem
