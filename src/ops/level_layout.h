#pragma once

// Every quantized format is small integers, or levels, with a scale and perhaps an offset for each
// group: weight = scale * value(level) + offset. A LevelLayout says how many bits each of them
// has, and one kernel for each back end is written against it.

#include <cstddef>
#include <cstdint>

#include "ops/layout.h"

namespace tandem {

enum class Codebook {
  kUnsigned,  // the value is the level
  kCentred,   // less half of the number of levels
  kIq4,
  kFp4,  // twice an e2m1 float
};

static constexpr std::int8_t kIq4Values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                               1,    13,   25,  38,  53,  69,  89,  113};
static constexpr std::int8_t kFp4Values[16] = {0, 1,  2,  3,  4,  6,  8,  12,
                                               0, -1, -2, -3, -4, -6, -8, -12};

// The type of a scale or an offset. A byte is signed.
enum class Factor { kNone, kByte, kF16, kBf16, kF32 };

[[gnu::always_inline]] constexpr int factor_bytes(Factor type) {
  if (type == Factor::kNone) return 0;
  return type == Factor::kByte ? 1 : type == Factor::kF32 ? 4 : 2;
}

// A superblock is this many groups, or a row's last few.
constexpr int kSuperGroups = 8;

// The bytes of a superblock of some outputs are its common scales, its common offsets, and a block
// for each group. A block is the levels, then the scales and the offsets of each part. Levels lie
// in one or two planes of whole bits, so that each is a shift and a mask away from a byte.
struct LevelLayout {
  int bits = 0;
  Codebook codebook = Codebook::kUnsigned;
  Factor scale = Factor::kNone;
  Factor offset = Factor::kNone;
  Factor common = Factor::kNone;  // of a superblock's factor on its scales, and that on its offsets
  int parts = 1;                  // of a group, each with its own scale and offset
  bool zero_point = false;        // the offset is to be multiplied by the scale
  bool unpacked = false;          // each level has a byte to itself

#define TANDEM_INLINE [[gnu::always_inline]] constexpr
  TANDEM_INLINE bool has_offsets() const { return offset != Factor::kNone; }
  TANDEM_INLINE bool has_commons() const { return common != Factor::kNone; }
  TANDEM_INLINE bool has_table() const {
    return codebook == Codebook::kIq4 || codebook == Codebook::kFp4;
  }
  TANDEM_INLINE int stored_bits() const { return unpacked ? 8 : bits; }
  TANDEM_INLINE int low_bits() const { return stored_bits() == 8 ? 8 : bits >= 4 ? 4 : 2; }
  TANDEM_INLINE int high_bits() const { return stored_bits() - low_bits(); }

  // These count bytes for one output. Multiply by the outputs of a panel, or of a GPU's strip.
  TANDEM_INLINE int high_plane_at() const { return low_bits() * kGroup / 8; }
  TANDEM_INLINE int scale_at(int part) const {
    return stored_bits() * kGroup / 8 + part * factor_bytes(scale);
  }
  TANDEM_INLINE int offset_at(int part) const {
    return scale_at(parts) + part * factor_bytes(offset);
  }
  TANDEM_INLINE int block_bytes() const { return offset_at(parts); }
  TANDEM_INLINE int common_bytes() const { return factor_bytes(common) * (has_offsets() ? 2 : 1); }
  TANDEM_INLINE int bytes(int groups) const {
    return groups * block_bytes() + divide_up(groups, kSuperGroups) * common_bytes();
  }
  TANDEM_INLINE int commons_at(int group) const {
    return bytes(group / kSuperGroups * kSuperGroups);
  }
  TANDEM_INLINE int block_at(int group) const { return bytes(group + 1) - block_bytes(); }
#undef TANDEM_INLINE
};

// Of a quantized format.
[[gnu::always_inline]] constexpr LevelLayout level_layout(WeightFormat format) {
  using enum Codebook;
  using enum Factor;
  switch (format) {
    case WeightFormat::kInt4:
      return {4, kCentred, kBf16};
    case WeightFormat::kQ8_0:
      return {8, kCentred, kF16};
    case WeightFormat::kQ4_0:
      return {4, kCentred, kF16};
    case WeightFormat::kQ5_0:
      return {5, kCentred, kF16};
    case WeightFormat::kQ4_1:
      return {4, kUnsigned, kF16, kF16};
    case WeightFormat::kQ5_1:
      return {5, kUnsigned, kF16, kF16};
    case WeightFormat::kQ2K:
      return {2, kUnsigned, kByte, kByte, kF16, 2};
    case WeightFormat::kQ3K:
      return {3, kCentred, kByte, kNone, kF16, 2};
    case WeightFormat::kQ4K:
      return {4, kUnsigned, kByte, kByte, kF16};
    case WeightFormat::kQ5K:
      return {5, kUnsigned, kByte, kByte, kF16};
    case WeightFormat::kQ6K:
      return {6, kCentred, kByte, kNone, kF16, 2};
    case WeightFormat::kIq4Nl:
      return {4, kIq4, kF16};
    case WeightFormat::kIq4Xs:
      return {4, kIq4, kByte, kNone, kF16};
    case WeightFormat::kMxfp4:
      return {4, kFp4, kBf16};
    case WeightFormat::kNvfp4:
      return {4, kFp4, kF16, kNone, kF32, 2};
    case WeightFormat::kZeroPointF16:
      return {4, kUnsigned, kF16, kByte, kNone, 1, true};
    case WeightFormat::kZeroPointBf16:
      return {4, kUnsigned, kBf16, kByte, kNone, 1, true};
    default:
      return {8, kCentred, kBf16};
  }
}

[[gnu::always_inline]] constexpr std::size_t panel_bytes(WeightFormat format, int groups) {
  if (format == WeightFormat::kF32) return groups * sizeof(F32Weights);
  if (format == WeightFormat::kBf16) return groups * sizeof(Bf16Weights);
  return std::size_t{kPanel} * level_layout(format).bytes(groups);
}

// About as many as one group of a panel takes.
[[gnu::always_inline]] constexpr int block_cache_lines(WeightFormat format) {
  return static_cast<int>(divide_up(panel_bytes(format, kSuperGroups), kSuperGroups * kCacheLine));
}

static_assert(panel_bytes(WeightFormat::kInt8, 1) == sizeof(Int8Weights) &&
              panel_bytes(WeightFormat::kInt4, 1) == sizeof(Int4Weights));

}  // namespace tandem
