// The types that no packed format holds. Each function decodes a block of 256 values, and the
// comment above it lists the block's fields. d is f16. The IQ types pick points of a grid, for
// eight values or for four.

#include "checkpoint/gguf/bytes.h"
#include "checkpoint/gguf/grids.h"
#include "checkpoint/gguf/tensor_types.h"

namespace tandem::gguf {
namespace {

constexpr int kOctets = kLargestBlock / 8;

// The eighth sign makes the count of minus signs even.
unsigned with_parity(unsigned seven) { return seven | (std::popcount(seven) & 1) << 7; }

template <int kCount, int kBits>
void write_point(unsigned point, const float (&coordinates)[1 << kBits], float scale,
                 unsigned signs, float* out) {
  for (int i = 0; i < kCount; ++i) {
    const float value = scale * coordinates[point >> (kBits * i) & ((1 << kBits) - 1)];
    out[i] = (signs >> i & 1) != 0 ? -value : value;
  }
}

void write_iq2(unsigned point, float d, unsigned scale, unsigned signs, float* out) {
  constexpr float kCoordinates[] = {8, 25, 43, 0};
  write_point<8, 2>(point, kCoordinates, d * (0.5F + static_cast<float>(scale)) * 0.25F, signs,
                    out);
}

void write_iq1(unsigned index, float d, unsigned scale, bool lowered, float* out) {
  const float shift = lowered ? -0.125F : 0.125F;
  const float coordinates[] = {shift - 1, shift, shift + 1, 0};
  write_point<8, 2>(kIq1Grid[index], coordinates, d * static_cast<float>(2 * scale + 1), 0, out);
}

unsigned nibble_at(const std::uint8_t* bytes, int index) {
  return bytes[index / 2] >> (index % 2 * 4) & 15;
}

// d, and for each 32 values four points and a word of 4 x 7 signs and a scale
void decode_iq2_xxs(const std::uint8_t* block, float* out) {
  for (int i = 0; i < kOctets; ++i) {
    const std::uint8_t* group = block + 2 + i / 4 * 8;
    const auto word = read_as<std::uint32_t>(group + 4);
    write_iq2(kIq2XxsGrid[group[i % 4]], read_half(block), word >> 28,
              with_parity(word >> (i % 4 * 7) & 127), out + 8 * i);
  }
}

// d, 32 words of a 9-bit point and 7 signs, 16 scales
void decode_iq2_xs(const std::uint8_t* block, float* out) {
  for (int i = 0; i < kOctets; ++i) {
    const auto word = read_as<std::uint16_t>(block + 2 + 2 * i);
    write_iq2(kIq2XsGrid[word & 511], read_half(block), nibble_at(block + 66, i / 2),
              with_parity(word >> 9), out + 8 * i);
  }
}

// d, 32 points, 32 bytes of signs, two more bits for each point, 16 scales
void decode_iq2_s(const std::uint8_t* block, float* out) {
  for (int i = 0; i < kOctets; ++i) {
    const int index = block[2 + i] | (block[66 + i / 4] >> (i % 4 * 2) & 3) << 8;
    write_iq2(kIq2SGrid[index], read_half(block), nibble_at(block + 74, i / 2), block[34 + i],
              out + 8 * i);
  }
}

// d, 64 points, 8 words of 4 x 7 signs and a scale
void decode_iq3_xxs(const std::uint8_t* block, float* out) {
  constexpr float kCoordinates[] = {4, 12, 20, 28, 36, 44, 52, 62};
  for (int i = 0; i < 2 * kOctets; ++i) {
    const auto word = read_as<std::uint32_t>(block + 66 + i / 8 * 4);
    const float scale = read_half(block) * (0.5F + static_cast<float>(word >> 28)) * 0.5F;
    const unsigned signs = with_parity(word >> (i / 2 % 4 * 7) & 127) >> (i % 2 * 4);
    write_point<4, 3>(kIq3XxsGrid[block[2 + i]], kCoordinates, scale, signs, out + 4 * i);
  }
}

// d, 64 points, a ninth bit for each, 32 bytes of signs, 8 scales
void decode_iq3_s(const std::uint8_t* block, float* out) {
  constexpr float kCoordinates[] = {1, 3, 5, 7, 9, 11, 13, 15};
  for (int i = 0; i < 2 * kOctets; ++i) {
    const int index = block[2 + i] | (block[66 + i / 8] >> (i % 8) & 1) << 8;
    const float scale =
        read_half(block) * static_cast<float>(1 + 2 * nibble_at(block + 106, i / 8));
    write_point<4, 3>(kIq3SGrid[index], kCoordinates, scale, nibble_at(block + 74, i), out + 4 * i);
  }
}

// d, 32 points, 8 words of 4 x 3 more bits for those, a 3-bit scale and the shift's sign
void decode_iq1_s(const std::uint8_t* block, float* out) {
  for (int i = 0; i < kOctets; ++i) {
    const auto word = read_as<std::uint16_t>(block + 34 + i / 4 * 2);
    write_iq1(block[2 + i] | (word >> (i % 4 * 3) & 7) << 8, read_half(block), word >> 12 & 7,
              word >> 15 != 0, out + 8 * i);
  }
}

// 32 points, for each 3 more bits and the shift's sign, 4 words of 4 x 3-bit scales and a nibble of
// d
void decode_iq1_m(const std::uint8_t* block, float* out) {
  const auto word = [&](int index) { return read_as<std::uint16_t>(block + 48 + 2 * index); };
  std::uint16_t d = 0;
  for (int i = 0; i < 4; ++i) d |= word(i) >> 12 << (4 * i);
  for (int i = 0; i < kOctets; ++i) {
    const unsigned more = nibble_at(block + 32, i);
    write_iq1(block[i] | (more & 7) << 8, from_f16(d), word(i / 8) >> (i / 2 % 4 * 3) & 7,
              more >> 3 != 0, out + 8 * i);
  }
}

// Runs of 32, 16 and 4 bytes, each byte a fraction with 5, 5 and 4 digits in base three; d
void decode_tq1_0(const std::uint8_t* block, float* out) {
  const float d = read_half(block + 52);
  for (const auto& [bytes, digits] : {std::pair(32, 5), std::pair(16, 5), std::pair(4, 4)}) {
    for (int digit = 0, power = 1; digit < digits; ++digit, power *= 3) {
      for (int i = 0; i < bytes; ++i)
        *out++ = d * static_cast<float>(((block[i] * power & 255) * 3 >> 8) - 1);
    }
    block += bytes;
  }
}

// 64 bytes of 2-bit levels, d
void decode_tq2_0(const std::uint8_t* block, float* out) {
  const float d = read_half(block + 64);
  for (int i = 0; i < kLargestBlock; ++i) {
    out[i] = d * static_cast<float>((block[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3) - 1);
  }
}

constexpr TensorType decoded(std::uint32_t id, std::string_view name, int bytes,
                             void (*decode)(const std::uint8_t*, float*)) {
  return {.id = id,
          .name = name,
          .block_values = kLargestBlock,
          .block_bytes = bytes,
          .decode_block = decode};
}

constexpr TensorType kDecodedTypes[] = {
    decoded(16, "IQ2_XXS", 66, decode_iq2_xxs), decoded(17, "IQ2_XS", 74, decode_iq2_xs),
    decoded(18, "IQ3_XXS", 98, decode_iq3_xxs), decoded(19, "IQ1_S", 50, decode_iq1_s),
    decoded(21, "IQ3_S", 110, decode_iq3_s),    decoded(22, "IQ2_S", 82, decode_iq2_s),
    decoded(29, "IQ1_M", 56, decode_iq1_m),     decoded(34, "TQ1_0", 54, decode_tq1_0),
    decoded(35, "TQ2_0", 66, decode_tq2_0),
};

}  // namespace

std::span<const TensorType> decoded_types() { return kDecodedTypes; }

}  // namespace tandem::gguf
