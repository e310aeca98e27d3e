#pragma once

// Conversions between float formats, and the one exponential that all kernels use.

#include <cstdint>

namespace tandem {

constexpr float kInfinity = __builtin_huge_valf();
constexpr float kLargestF16 = 65504;
// Adding this rounds a small float to an integer, which then stands in the sum's low bits.
constexpr float kRoundingShift = 0x1.8p23F;
// A group of activations below this is zero; the reciprocal of a much smaller one would overflow.
constexpr float kSmallestGroup = 1e-30F;

static inline float nearest_integer(float x) { return (x + kRoundingShift) - kRoundingShift; }

static inline std::uint32_t bits_of(float x) { return __builtin_bit_cast(std::uint32_t, x); }
static inline float float_of(std::uint32_t bits) { return __builtin_bit_cast(float, bits); }

static inline float from_bf16(std::uint16_t bits) { return float_of(std::uint32_t{bits} << 16); }

static inline std::uint16_t to_bf16(float x) {
  const std::uint32_t bits = bits_of(x);
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

static inline float from_f16(std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7fff;
  const std::uint32_t rebias = magnitude >= 0x7c00 ? 224 : 112;
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24F
                                        : float_of((magnitude << 13) + (rebias << 23));
  return float_of(bits_of(value) | (bits & 0x8000U) << 16);
}

static inline std::uint16_t to_f16(float x) {
  x = x < kLargestF16 ? x : kLargestF16;
  x = x > -kLargestF16 ? x : -kLargestF16;
  const std::uint32_t sign = bits_of(x) >> 16 & 0x8000;
  const std::uint32_t magnitude = bits_of(x) & 0x7fffffff;
  // Floats near a half are 2^-24 apart, as f16's denormals are.
  if (magnitude < bits_of(0x1p-14F)) {
    return sign | (bits_of(float_of(magnitude) + 0.5F) - bits_of(0.5F));
  }
  return sign | (magnitude - (112U << 23) + 0xfff + ((magnitude >> 13) & 1)) >> 13;
}

// exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2 and exp(r) from its series. Within 3e-7, relative.
constexpr float kExpLowest = -87;  // below it, the result is 0
constexpr float kExpHighest = 88;
constexpr float kLog2E = 1.44269504F;
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;
constexpr float kExpSeries[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};

static inline float exp_f32(float x) {
  if (!(x >= kExpLowest)) return 0;
  x = x < kExpHighest ? x : kExpHighest;
  const float shifted = __builtin_fmaf(x, kLog2E, kRoundingShift);
  const float n = shifted - kRoundingShift;
  const float r = __builtin_fmaf(n, -kLn2Low, __builtin_fmaf(n, -kLn2High, x));
  float series = kExpSeries[0];
  for (int term = 1; term < 7; ++term) series = __builtin_fmaf(series, r, kExpSeries[term]);
  return series * float_of((bits_of(shifted) + 127) << 23);
}

}  // namespace tandem
