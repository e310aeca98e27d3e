#pragma once

// The int8 cache: how it lies in memory, and the constants of attention over it. Every back end
// reads the same bytes. docs/long-contexts.md explains the arithmetic.

#include <cstddef>
#include <cstdint>

#include "ops/layout.h"

namespace tandem {

// Heads are padded with zeros to whole groups, for the Hadamard transform.
[[gnu::always_inline]] constexpr int int8_head_size(int head_size) {
  return round_up(head_size, kGroup);
}

// The transform is over runs of this many dimensions: the largest power of two that divides them.
[[gnu::always_inline]] constexpr int hadamard_size(int padded_size) {
  return padded_size & -padded_size;
}

// One head's part of a page. What a product adds up lies side by side in fours, or quads:
// keys[size / 4][kPageTokens][4] and values[kPageTokens / 4][size][4]. A bf16 scale for each key
// and for each value follows. Keys are raised by 128, since x86 needs one side unsigned.
struct Int8Head {
  int size;  // padded

#define TANDEM_INLINE [[gnu::always_inline]] constexpr
  TANDEM_INLINE int key_at(int slot, int i) const {
    return (i / 4 * kPageTokens + slot) * 4 + i % 4;
  }
  TANDEM_INLINE int value_at(int slot, int i) const {
    return size * kPageTokens + (slot / 4 * size + i) * 4 + slot % 4;
  }
  TANDEM_INLINE int key_scale_at(int slot) const { return 2 * (size * kPageTokens + slot); }
  TANDEM_INLINE int value_scale_at(int slot) const { return key_scale_at(kPageTokens + slot); }
  TANDEM_INLINE int bytes() const { return kPageTokens * token_bytes(); }

  // Outside a page, a token is its key, its value and then their scales.
  TANDEM_INLINE int token_bytes() const { return 2 * size + 4; }
  TANDEM_INLINE int token_byte_at(int slot, int byte) const {
    if (byte < 2 * size) return byte < size ? key_at(slot, byte) : value_at(slot, byte - size);
    return (byte < 2 * size + 2 ? key_scale_at(slot) : value_scale_at(slot)) + byte % 2;
  }
#undef TANDEM_INLINE
};

// AVX2 adds byte products in 16 bits, where a lane takes the same half of four quads. Widening
// each product would cost a third more time, so the rounding keeps those sums in range.
constexpr int kQuadsInNarrowSum = 4;

// For scores these are four consecutive quads. The norms of the eight levels bound their sum, and
// rounding adds at most sqrt(8) / 2 to a norm. A query's pairs are bounded as in Int8Inputs.
constexpr int kScoreRun = 4 * kQuadsInNarrowSum;
constexpr float kLargestLevel = 127;
constexpr float kLargestQueryNorm = 156;
constexpr float kLargestKeyNorm = 206.5F;
static_assert((kLargestQueryNorm + 1.5F) * (kLargestKeyNorm + 1.5F) <= 32767);

// For the mix they are the same quad of four pages: a block, whose weights share a scale. Eight
// weights add up to this at most, and rounding adds at most 4.
constexpr int kWeightBlock = kQuadsInNarrowSum * kPageTokens;
constexpr int kWeightBlocks = kSpanTokens / kWeightBlock;
constexpr float kLargestWeightSum = 254;
static_assert((kLargestWeightSum + 4) * kLargestLevel <= 32767);

// No scale is smaller, so that no square or product of scales becomes a denormal.
constexpr float kSmallestHeadScale = 1e-12F;

// A weight is 2^n * 2^r, the latter within 0.2%, which is less than its rounding to a byte.
constexpr float kLowestScore = -27;  // relative to the largest; lower ones count as this
constexpr float kPowerLinear = 0.703F;
constexpr float kPowerSquare = 0.24F;

enum class HeadPart { kQuery, kKey, kValue };

// A query is levels * scale, which includes the scores' own and undoes the transforms' gain.
struct Int8Query {
  float scale;
  // -128 times the levels' sum, which takes back what raises the keys. Then the same for each
  // narrow sum, modulo 2^16.
  std::int32_t offset;
  std::uint16_t narrow_offsets[kLargestHead / kScoreRun][2];
  std::int8_t levels[kLargestHead];
};

}  // namespace tandem
