#pragma once

// Rounds queries, keys and values for the int8 cache. Each instruction set builds this same text,
// and the compiler's vectorizer cannot change its bits.

#include "ops/int8_cache.h"
#include "ops/scalar/float_bits.h"

namespace tandem {

using Hadamard = void (*)(float* x, int groups);

// By their bits, because GCC finds no vector maximum of floats.
template <typename ValueAt>
static inline float largest_magnitude(int count, const ValueAt& value_at) {
  std::int32_t largest = 0;
  for (int i = 0; i < count; ++i) {
    const auto bits = static_cast<std::int32_t>(bits_of(value_at(i)) & 0x7fffffff);
    largest = bits > largest ? bits : largest;
  }
  return float_of(largest);
}

static inline float larger_of(float a, float b) { return a > b ? a : b; }

// Among the sets of eight dimensions that meet in a narrow sum.
static inline float largest_norm(const float* x, int size) {
  using Quad = float __attribute__((vector_size(16)));
  Quad largest{};
  for (int run = 0; run < size; run += kScoreRun) {
    Quad q[kQuadsInNarrowSum];
    __builtin_memcpy(q, x + run, sizeof(q));
    const Quad halves = (q[0] * q[0] + q[2] * q[2]) + (q[1] * q[1] + q[3] * q[3]);
    const Quad squares = halves + __builtin_shufflevector(halves, halves, 1, 0, 3, 2);
    largest = squares > largest ? squares : largest;
  }
  return __builtin_sqrtf(larger_of(largest[0], largest[2]));
}

static inline void add_and_subtract(float* __restrict low, float* __restrict high, int count) {
  for (int i = 0; i < count; ++i) {
    const float kept = low[i];
    low[i] = kept + high[i];
    high[i] = kept - high[i];
  }
}

// Writes int8_head_size(count) levels, and returns their scale in bf16. Values saturate as they
// do in the f16 cache, so that all that follows is finite.
template <Hadamard kHadamard>
static std::uint16_t quantize_head(const float* head, int count, HeadPart part,
                                   std::int8_t* __restrict levels) {
  const int size = int8_head_size(count);
  alignas(kCacheLine) float x[kLargestHead];
  for (int i = 0; i < count; ++i)
    x[i] = larger_of(head[i] < kLargestF16 ? head[i] : kLargestF16, -kLargestF16);
  for (int i = count; i < size; ++i) x[i] = 0;

  float least = kSmallestHeadScale;
  if (part != HeadPart::kValue) {
    // This spreads the few large dimensions of queries and keys over all, and keeps their dots.
    kHadamard(x, size / kGroup);
    for (int distance = kGroup; distance < hadamard_size(size); distance *= 2) {
      for (int i = 0; i < size; i += 2 * distance)
        add_and_subtract(x + i, x + i + distance, distance);
    }
    const float norm = part == HeadPart::kQuery ? kLargestQueryNorm : kLargestKeyNorm;
    least = larger_of(least, largest_norm(x, size) / norm);
  }
  float extent = largest_magnitude(size, [&](int i) { return x[i]; });
  if (part == HeadPart::kQuery) {
    extent = larger_of(extent,
                       largest_magnitude(size / 2, [&](int i) { return x[2 * i] + x[2 * i + 1]; }));
  }
  const std::uint16_t scale = (bits_of(larger_of(least, extent / kLargestLevel)) + 0xffff) >> 16;
  const float inverse = 1 / from_bf16(scale);
  for (int i = 0; i < size; ++i)
    levels[i] = static_cast<std::int8_t>(bits_of(x[i] * inverse + kRoundingShift));
  return scale;
}

template <Hadamard kHadamard>
static void quantize_query(const float* head, int count, float score_scale, Int8Query& out) {
  const int size = int8_head_size(count);
  out.scale = from_bf16(quantize_head<kHadamard>(head, count, HeadPart::kQuery, out.levels)) *
              (score_scale / static_cast<float>(hadamard_size(size)));
  std::int32_t offset = 0;
  for (int run = 0; run < size / kScoreRun; ++run) {
    for (int half = 0; half < 2; ++half) {
      const std::int8_t* levels = &out.levels[run * kScoreRun + 2 * half];
      int sum = 0;
      for (int i = 0; i < kScoreRun; i += 4) sum += levels[i] + levels[i + 1];
      out.narrow_offsets[run][half] = static_cast<std::uint16_t>(-128 * sum);
      offset -= 128 * sum;
    }
  }
  out.offset = offset;
}

}  // namespace tandem
