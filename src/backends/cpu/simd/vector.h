#pragma once

// The vector layer for the instruction set that this file is being built for. Floats and Ints are
// the compiler's vector types, so arithmetic, comparison and shifts are written as operators.

#if defined(__aarch64__)
#include "backends/cpu/simd/vector_neon.h"
#elif defined(__AVX512F__)
#include "backends/cpu/simd/vector_avx512.h"
#else
#include "backends/cpu/simd/vector_avx2.h"
#endif

#include "ops/layout.h"
#include "ops/scalar/float_bits.h"

// Loops over a tile's registers must be unrolled for its arrays to stay in registers.
#ifdef __SANITIZE_ADDRESS__
#define TANDEM_UNROLL
#else
#define TANDEM_UNROLL _Pragma("GCC unroll 16")
#endif

namespace tandem {

// The vectors that make up the logical lanes of a sum.
constexpr int kSumVectors = kSumLanes / kLanes;

template <int kValue>
struct Count {
  static constexpr int value = kValue;
};

// Calls body(Count<count>) for a count in [1, kMost].
template <int kMost, typename Body>
static inline void with_count(int count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_count<kMost - 1>(count, body);
  }
  body(Count<kMost>{});
}

static inline int smaller(int a, int b) { return a < b ? a : b; }
static inline int larger(int a, int b) { return a > b ? a : b; }

static inline Floats as_floats(Words bits) { return __builtin_bit_cast(Floats, bits); }
static inline Words as_words(Floats x) { return __builtin_bit_cast(Words, x); }

// Adds the logical lanes in the scalar kernels' order.
static inline float total(const Floats (&lanes)[kSumVectors]) {
  const auto four = add_quarters(lanes);
  return (four[0] + four[2]) + (four[1] + four[3]);
}

// exp_f32 in each lane.
static inline Floats exp(Floats x) {
  const Floats bounded = min(x, splat(kExpHighest));
  const Floats shifted = fma(bounded, splat(kLog2E), splat(kRoundingShift));
  const Floats n = shifted - kRoundingShift;
  const Floats r = fma(n, splat(-kLn2Low), fma(n, splat(-kLn2High), bounded));
  Floats series = splat(kExpSeries[0]);
  for (int term = 1; term < 7; ++term) series = fma(series, r, splat(kExpSeries[term]));
  return x >= kExpLowest ? series * as_floats((as_words(shifted) + 127) << 23) : Floats{};
}

}  // namespace tandem
