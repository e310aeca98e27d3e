#pragma once

// Routines with no sum across elements. Each instruction set builds this same text, and the
// compiler's vectorizer cannot change its bits.

#include "ops/layout.h"
#include "ops/nonlinearity.h"
#include "ops/scalar/float_bits.h"

namespace tandem {

static inline float* output_of(Partial* partial) { return reinterpret_cast<float*>(partial + 1); }

struct FoldFactors {
  float kept;
  float added;
};

// Folds a span's max and sum into `into`. Outputs then fold as fma(new, added, old * kept).
static inline FoldFactors fold_statistics(Partial* into, float max, float sum) {
  const bool higher = max > into->max;
  const float smaller = exp_f32(higher ? into->max - max : max - into->max);
  const FoldFactors factors = higher ? FoldFactors{smaller, 1} : FoldFactors{1, smaller};
  into->max = higher ? max : into->max;
  into->sum = __builtin_fmaf(sum, factors.added, into->sum * factors.kept);
  return factors;
}

static inline void fold(Partial* into, const Partial* from, int head_size) {
  const FoldFactors factors = fold_statistics(into, from->max, from->sum);
  float* __restrict out = output_of(into);
  const auto* __restrict added = reinterpret_cast<const float*>(from + 1);
  for (int i = 0; i < head_size; ++i) {
    out[i] = __builtin_fmaf(added[i], factors.added, out[i] * factors.kept);
  }
}

static inline void scale(const float* x, float factor, const float* weights, int count,
                         float* out) {
  if (weights != nullptr) {
    for (int i = 0; i < count; ++i) out[i] = x[i] * factor * weights[i];
  } else {
    // Adding zero erases the sign of a zero, the one trace that a masked key could leave.
    for (int i = 0; i < count; ++i) out[i] = x[i] * factor + 0.0F;
  }
}

static inline void add_scaled(float* __restrict sum, const float* x, float factor, int count) {
  for (int i = 0; i < count; ++i) sum[i] = __builtin_fmaf(x[i], factor, sum[i]);
}

static inline void convolve(float* __restrict x, int count, float* history, const float* weights,
                            int kernel_size, std::size_t stride) {
  float sums[kLargestHead];
  for (int i = 0; i < count; ++i) sums[i] = x[i] * weights[(kernel_size - 1) * stride + i];
  for (int tap = 0; tap < kernel_size - 1; ++tap) {
    float* __restrict older = history + tap * stride;
    const float* __restrict newer = tap < kernel_size - 2 ? older + stride : x;
    for (int i = 0; i < count; ++i) {
      sums[i] = __builtin_fmaf(older[i], weights[tap * stride + i], sums[i]);
      older[i] = newer[i];
    }
  }
  for (int i = 0; i < count; ++i) x[i] = sums[i];
}

static inline void signed_root(float* x, int count) {
  for (int i = 0; i < count; ++i) {
    const float size = __builtin_fabsf(x[i]);
    const float root = __builtin_sqrtf(size > kLeastRooted ? size : kLeastRooted);
    x[i] = x[i] > 0 ? root : x[i] < 0 ? -root : x[i];
  }
}

static inline void rotate(float* __restrict x, const float* cos, const float* sin, int pairs) {
  for (int i = 0; i < pairs; ++i) {
    const float first = x[i];
    const float second = x[i + pairs];
    x[i] = first * cos[i] - second * sin[i];
    x[i + pairs] = second * cos[i] + first * sin[i];
  }
}

}  // namespace tandem
