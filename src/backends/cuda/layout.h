#pragma once

// How weights, activations and cached keys lie on a GPU. Only integer sums are reordered, so none
// of this changes a bit.

#include <cstddef>
#include <cstdint>

#include "ops/level_layout.h"

namespace tandem::cuda {

// One mma multiplies a group of 16 outputs by a group of 8 rows. A strip is a block of that many
// for each group in turn, so that any stretch of it is one copy.
constexpr int kStripOutputs = 16;
constexpr int kStripRows = 8;

// Four adjacent lanes, a quad, hold a group of bytes. This is the i-th element of `lane`'s. Each
// has whole pairs, and both halves of the first steps of a sum's tree.
constexpr int kQuadValues = kGroup / 4;
constexpr int quad_element(int lane, int i) { return i / 2 * 8 + lane * 2 + i % 2; }
// The reverse, as lane * kQuadValues + i.
constexpr int quad_place(int element) {
  return element % 8 / 2 * kQuadValues + element / 8 * 2 + element % 2;
}

template <WeightFormat>
struct WeightBlock;

template <>
struct alignas(16) WeightBlock<WeightFormat::kF32> {
  float values[kGroup / 4][kStripOutputs][4];
};

template <>
struct alignas(16) WeightBlock<WeightFormat::kBf16> {
  std::uint16_t values[kGroup / 8][kStripOutputs][8];
};

// A quantized strip is in its LevelLayout. Quad q has outputs q and q + 8, whose factors are
// adjacent. Register r of an mma takes four levels of output q + 8 * (r % 2), from half r / 2 of
// the group. A plane is those registers, lane by lane, packed as a panel's quads are. Centred
// levels are in two's complement. Those that index a table are adjacent nibbles, as a selector
// needs them.
constexpr int factor_slot(int output) { return output % 8 * 2 + output / 8; }

// That comes to this.
template <>
struct alignas(16) WeightBlock<WeightFormat::kInt8> {
  std::uint32_t words[8][4][4];  // [quad][lane][register]
  std::uint16_t scales[8][2];    // bf16
};

template <ActivationFormat>
struct InputBlock;

template <>
struct alignas(16) InputBlock<ActivationFormat::kF32> {
  float values[kGroup / 4][kStripRows][4];
};

template <>
struct alignas(16) InputBlock<ActivationFormat::kBf16> {
  std::uint16_t values[kGroup / 8][kStripRows][8];
};

template <>
struct alignas(16) InputBlock<ActivationFormat::kInt8> {
  std::uint32_t words[kStripRows][4][2];  // [row][lane][i / 4]
  float scales[kStripRows];
};

// A panel takes as many bytes as on the CPU.
constexpr int strip_bytes(WeightFormat format, int groups) {
  return static_cast<int>(panel_bytes(format, groups) / (kPanel / kStripOutputs));
}

constexpr int strip_block_bytes(ActivationFormat format) {
  if (format == ActivationFormat::kF32) return sizeof(InputBlock<ActivationFormat::kF32>);
  if (format == ActivationFormat::kBf16) return sizeof(InputBlock<ActivationFormat::kBf16>);
  return sizeof(InputBlock<ActivationFormat::kInt8>);
}

// Where a block of activations has one of a row's words.
constexpr int word_in_block(ActivationFormat format, int row, int word) {
  row %= kStripRows;
  if (format != ActivationFormat::kInt8) return (word / 4 * kStripRows + row) * 4 + word % 4;
  constexpr int kLevelWords = kGroup / 4;
  return word < kLevelWords ? row * kLevelWords + word : kStripRows * kLevelWords + row;
}

// Of a row in one block, which are as many as a group has on its way between ranks.
constexpr int group_words(ActivationFormat format) {
  return strip_block_bytes(format) / kStripRows / 4;
}
static_assert(4 * group_words(ActivationFormat::kInt8) == kExportedInt8Bytes);

// Attention's sums run over a key's dimensions and over the tokens of values. Each is stored in
// chunks of eight along its sum, so that one load serves eight steps of a thread's chain.
constexpr int kChunk = 8;

// Within one head's part of a page. A key's padding stays zero.
constexpr int key_index(int slot, int dimension) {
  return (dimension / kChunk * kPageTokens + slot) * kChunk + dimension % kChunk;
}

// Values need no padding, so the two fit in PagedCache::head_bytes(). Latents are keys alone.
constexpr int value_index(int slot, int dimension, int head_size) {
  return round_up(head_size, kChunk) * kPageTokens +
         (slot / kChunk * head_size + dimension) * kChunk + slot % kChunk;
}

}  // namespace tandem::cuda
