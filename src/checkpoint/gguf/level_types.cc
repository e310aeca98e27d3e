// The types whose levels and scales a packed format holds as they are. Each function unpacks group
// `index` of a block, and the comment above it lists the block's fields. d and m are f16.

#include "checkpoint/gguf/bytes.h"
#include "checkpoint/gguf/tensor_types.h"

namespace tandem::gguf {
namespace {

using Block = const std::uint8_t*;

constexpr std::uint64_t kLowBitOfEachByte = 0x0101010101010101;

// Eight levels at a time: `bits` bits from `shift` on, out of each of `count` bytes.
[[gnu::always_inline]] inline void set_low_bits(std::uint8_t* levels, Block from, int count,
                                                int shift, int bits) {
  for (int i = 0; i < count; i += 8) {
    const std::uint64_t word =
        read_as<std::uint64_t>(from + i) >> shift & ((1U << bits) - 1) * kLowBitOfEachByte;
    std::memcpy(levels + i, &word, 8);
  }
}

[[gnu::always_inline]] inline void add_high_bits(QuantizedGroup& group, Block from, int shift,
                                                 int bits, int lowest) {
  for (int i = 0; i < kGroup; i += 8) {
    const std::uint64_t high =
        read_as<std::uint64_t>(from + i) >> shift & ((1U << bits) - 1) * kLowBitOfEachByte;
    const std::uint64_t word = read_as<std::uint64_t>(group.levels + i) | high << lowest;
    std::memcpy(group.levels + i, &word, 8);
  }
}

// Byte j holds levels j and j + `bytes`.
[[gnu::always_inline]] inline void set_nibbles(std::uint8_t* levels, Block from,
                                               int bytes = kGroup / 2) {
  set_low_bits(levels, from, bytes, 0, 4);
  set_low_bits(levels + bytes, from, bytes, 4, 4);
}

// Bit j of the four bytes belongs to level j.
[[gnu::always_inline]] inline void add_fifth_bits(QuantizedGroup& group, Block from) {
  for (int i = 0; i < kGroup; i += 8) {
    // Byte j keeps only bit j, which the sum carries into its top bit.
    const std::uint64_t spread =
        (from[i / 8] * kLowBitOfEachByte & 0x8040201008040201) + 0x7f * kLowBitOfEachByte;
    const std::uint64_t word =
        read_as<std::uint64_t>(group.levels + i) | (spread >> 3 & 0x10 * kLowBitOfEachByte);
    std::memcpy(group.levels + i, &word, 8);
  }
}

// d, 32 signed bytes
void unpack_q8_0(Block block, int /*index*/, QuantizedGroup& group) {
  group.scales[0] = read_half(block);
  for (int i = 0; i < kGroup; i += 8) {
    const std::uint64_t word = read_as<std::uint64_t>(block + 2 + i) ^ 0x80 * kLowBitOfEachByte;
    std::memcpy(group.levels + i, &word, 8);
  }
}

// d, nibbles. IQ4_NL is laid out alike.
void unpack_q4_0(Block block, int /*index*/, QuantizedGroup& group) {
  group.scales[0] = read_half(block);
  set_nibbles(group.levels, block + 2);
}

// d, m, nibbles
void unpack_q4_1(Block block, int /*index*/, QuantizedGroup& group) {
  group.scales[0] = read_half(block);
  group.offsets[0] = read_half(block + 2);
  set_nibbles(group.levels, block + 4);
}

// d, fifth bits, nibbles
void unpack_q5_0(Block block, int /*index*/, QuantizedGroup& group) {
  group.scales[0] = read_half(block);
  set_nibbles(group.levels, block + 6);
  add_fifth_bits(group, block + 2);
}

// d, m, fifth bits, nibbles
void unpack_q5_1(Block block, int /*index*/, QuantizedGroup& group) {
  group.scales[0] = read_half(block);
  group.offsets[0] = read_half(block + 2);
  set_nibbles(group.levels, block + 8);
  add_fifth_bits(group, block + 4);
}

// 16 bytes of a scale and a minimum, 64 of levels, d, m
void unpack_q2_k(Block block, int index, QuantizedGroup& group) {
  for (int part = 0; part < 2; ++part) {
    group.scales[part] = block[2 * index + part] & 15;
    group.offsets[part] = block[2 * index + part] >> 4;
  }
  set_low_bits(group.levels, block + 16 + index / 4 * kGroup, kGroup, index % 4 * 2, 2);
  group.common_scale = read_half(block + 80);
  group.common_offset = -read_half(block + 82);
}

// 32 bytes of third bits, 64 of low bits, the scales' nibbles in 8 and their top bits in 4, d
void unpack_q3_k(Block block, int index, QuantizedGroup& group) {
  set_low_bits(group.levels, block + 32 + index / 4 * kGroup, kGroup, index % 4 * 2, 2);
  add_high_bits(group, block, index, 1, 2);
  for (int part = 0; part < 2; ++part) {
    const int scale = 2 * index + part;
    const int low = block[96 + scale % 8] >> (scale / 8 * 4) & 15;
    const int high = block[104 + scale % 4] >> (scale / 4 * 2) & 3;
    group.scales[part] = (low | high << 4) - 32;
  }
  group.common_scale = read_half(block + 108);
}

// d, m, and 12 bytes: the first four groups' scales and minimums in 6 bits each, and the others' as
// nibbles, with their top bits above the first ones'.
[[gnu::always_inline]] inline void set_k_factors(Block block, int index, QuantizedGroup& group) {
  group.common_scale = read_half(block);
  group.common_offset = -read_half(block + 2);
  const Block packed = block + 4 + index % 4;
  group.scales[0] = index < 4 ? packed[0] & 63 : (packed[8] & 15) | packed[0] >> 6 << 4;
  group.offsets[0] = index < 4 ? packed[4] & 63 : packed[8] >> 4 | packed[4] >> 6 << 4;
}

// Those factors, then nibbles: two groups share 32 bytes
void unpack_q4_k(Block block, int index, QuantizedGroup& group) {
  set_k_factors(block, index, group);
  set_low_bits(group.levels, block + 16 + index / 2 * kGroup, kGroup, index % 2 * 4, 4);
}

// Those factors, 32 bytes of fifth bits, nibbles
void unpack_q5_k(Block block, int index, QuantizedGroup& group) {
  set_k_factors(block, index, group);
  set_low_bits(group.levels, block + 48 + index / 2 * kGroup, kGroup, index % 2 * 4, 4);
  add_high_bits(group, block + 16, index, 1, 4);
}

// 128 bytes of nibbles, 64 of top bits, 16 signed scales, d
void unpack_q6_k(Block block, int index, QuantizedGroup& group) {
  set_low_bits(group.levels, block + (index / 4 * 2 + index % 2) * kGroup, kGroup,
               index % 4 / 2 * 4, 4);
  add_high_bits(group, block + 128 + index / 4 * kGroup, index % 4 * 2, 2, 4);
  for (int part = 0; part < 2; ++part)
    group.scales[part] = read_as<std::int8_t>(block + 192 + 2 * index + part);
  group.common_scale = read_half(block + 208);
}

// d, the scales' top bits in 2 bytes and their nibbles in 4, nibbles
void unpack_iq4_xs(Block block, int index, QuantizedGroup& group) {
  group.common_scale = read_half(block);
  const int low = block[4 + index / 2] >> (index % 2 * 4) & 15;
  const int high = read_as<std::uint16_t>(block + 2) >> (2 * index) & 3;
  group.scales[0] = (low | high << 4) - 32;
  set_nibbles(group.levels, block + 8 + index * kGroup / 2);
}

// An exponent e for the scale 2^(e - 128), nibbles
void unpack_mxfp4(Block block, int /*index*/, QuantizedGroup& group) {
  const std::uint32_t exponent = block[0];
  group.scales[0] = float_of(exponent < 2 ? 1U << (21 + exponent) : (exponent - 1) << 23);
  set_nibbles(group.levels, block + 1);
}

// Four unsigned e4m3 scales, and 8 bytes of nibbles for each. The codebook is twice e2m1's values.
void unpack_nvfp4(Block block, int index, QuantizedGroup& group) {
  for (int part = 0; part < 2; ++part) {
    const int bits = block[2 * index + part];
    const int exponent = bits >> 3 & 15;
    const int steps = exponent == 0 ? bits & 7 : (8 + (bits & 7)) << (exponent - 1);
    group.scales[part] = bits == 0x7f ? 0 : static_cast<float>(steps) * 0x1p-10F;
    set_nibbles(group.levels + part * kGroup / 2, block + 4 + (2 * index + part) * 8, 8);
  }
}

template <int kValues, int kBytes, void (*kUnpack)(Block, int, QuantizedGroup&)>
[[gnu::flatten]] void unpack_groups(Block row, int first_group, std::span<QuantizedGroup> out) {
  constexpr unsigned kGroups = kValues / kGroup;
  for (unsigned index = first_group; QuantizedGroup & group : out) {
    group = {};
    kUnpack(row + std::size_t{index / kGroups} * kBytes, static_cast<int>(index % kGroups), group);
    ++index;
  }
}

template <int kValues, int kBytes, auto kUnpack>
constexpr TensorType with_levels(std::uint32_t id, std::string_view name, WeightFormat format) {
  return {id, name, kValues, kBytes, format, unpack_groups<kValues, kBytes, kUnpack>};
}

constexpr TensorType kLevelTypes[] = {
    with_levels<32, 18, unpack_q4_0>(2, "Q4_0", WeightFormat::kQ4_0),
    with_levels<32, 20, unpack_q4_1>(3, "Q4_1", WeightFormat::kQ4_1),
    with_levels<32, 22, unpack_q5_0>(6, "Q5_0", WeightFormat::kQ5_0),
    with_levels<32, 24, unpack_q5_1>(7, "Q5_1", WeightFormat::kQ5_1),
    with_levels<32, 34, unpack_q8_0>(8, "Q8_0", WeightFormat::kQ8_0),
    with_levels<256, 84, unpack_q2_k>(10, "Q2_K", WeightFormat::kQ2K),
    with_levels<256, 110, unpack_q3_k>(11, "Q3_K", WeightFormat::kQ3K),
    with_levels<256, 144, unpack_q4_k>(12, "Q4_K", WeightFormat::kQ4K),
    with_levels<256, 176, unpack_q5_k>(13, "Q5_K", WeightFormat::kQ5K),
    with_levels<256, 210, unpack_q6_k>(14, "Q6_K", WeightFormat::kQ6K),
    with_levels<32, 18, unpack_q4_0>(20, "IQ4_NL", WeightFormat::kIq4Nl),
    with_levels<256, 136, unpack_iq4_xs>(23, "IQ4_XS", WeightFormat::kIq4Xs),
    with_levels<32, 17, unpack_mxfp4>(39, "MXFP4", WeightFormat::kMxfp4),
    with_levels<64, 36, unpack_nvfp4>(40, "NVFP4", WeightFormat::kNvfp4),
};

}  // namespace

std::span<const TensorType> level_types() { return kLevelTypes; }

}  // namespace tandem::gguf
