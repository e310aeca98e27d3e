#pragma once

// How weights, activations and cached keys lie in memory. Every instruction set reads the same
// bytes. These constants fix summation orders: changing one changes the logits.

#include <cstddef>
#include <cstdint>

#include "base/numbers.h"
#include "ops/formats.h"

namespace tandem {

constexpr int kCacheLine = 64;

// A sum across a vector runs over this many lanes, whatever the hardware's width.
constexpr int kSumLanes = 16;

// A matrix is cut into panels of kPanel outputs, and a panel into blocks of kGroup inputs, both
// padded with zeros. In a block each output owns one 32-bit lane, so that no sum crosses lanes.
constexpr int kPanel = 32;
constexpr int kGroup = 32;

struct F32Weights {
  float values[kGroup][kPanel];
};

struct Bf16Weights {
  std::uint16_t values[kGroup / 2][kPanel][2];
};

// A weight is (value - 128) * scale.
struct Int8Weights {
  std::uint8_t values[kGroup / 4][kPanel][4];
  std::uint16_t scales[kPanel];  // bf16
};

// A weight is (nibble - 8) * scale. Low nibbles hold four inputs, and high nibbles the next four.
struct Int4Weights {
  std::uint8_t values[kGroup / 8][kPanel][4];
  std::uint16_t scales[kPanel];  // bf16
};

// A row of activations is a run of these groups.
struct F32Inputs {
  float values[kGroup];
};

struct Bf16Inputs {
  std::uint16_t values[kGroup];
};

// For quantized weights. An activation is value * scale, with value in [-127, 127]. The sum
// of values 2i and 2i + 1 is in [-128, 128], so their products with two unsigned bytes add up
// within 16 bits. That lets AVX2 multiply bytes as they are.
struct Int8Inputs {
  std::int8_t values[kGroup];
  float scale;
  std::int32_t offset;  // -128 times the values' sum: cancels the 128 in Int8Weights
  std::int32_t first_half_offset;
  float total;  // the scale times the values' sum, for weights with an offset
};

// The rest of a group follows from these.
constexpr std::size_t kExportedInt8Bytes = offsetof(Int8Inputs, offset);

[[gnu::always_inline]] constexpr std::size_t input_group_bytes(ActivationFormat format) {
  if (format == ActivationFormat::kF32) return sizeof(F32Inputs);
  return format == ActivationFormat::kBf16 ? sizeof(Bf16Inputs) : sizeof(Int8Inputs);
}

// One head's part of a cache page holds keys[head_size][kPageTokens], a lane for each token, then
// values[kPageTokens][padded_head_size], a lane for each dimension. A latent is key and value at
// once, and is held in the second form alone.
using PageId = std::int32_t;
constexpr int kPageTokens = 16;

// Attention is cut into spans of keys at multiples of this position.
constexpr int kSpanTokens = 256;
constexpr int kSpanPages = kSpanTokens / kPageTokens;

[[gnu::always_inline]] constexpr int padded_head_size(int head_size) {
  return round_up(head_size, kSumLanes);
}

// A sequence's recurrent state, in all layers. One head's matrix lies in strips of this many value
// dimensions, strip[key_size][kStateStrip], each of which fits the first-level cache.
using StateId = std::int32_t;
constexpr StateId kNoState = -1;
constexpr int kStateStrip = 32;

// The most values in a head, which kernels keep on the stack.
constexpr int kLargestHead = 1024;

// One query's attention over some spans is a Partial, followed by its unnormalized output.
struct alignas(64) Partial {
  float max;
  float sum;
};

[[gnu::always_inline]] constexpr std::size_t partial_bytes(int value_size) {
  return sizeof(Partial) + padded_head_size(value_size) * sizeof(float);
}

// Room for partials beyond one for each row, so that spans can be dealt out to threads. It is
// enough for one row at a context of 128K.
constexpr int kSparePartialRows = 512;

}  // namespace tandem
