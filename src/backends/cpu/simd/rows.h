#pragma once

// Routines over one run of floats.

#include "backends/cpu/simd/vector.h"

namespace tandem {

static inline void multiply_values(const float* a, const float* b, bool b_varies, float factor,
                                   bool add, int count, float* out) {
  int i = 0;
  for (const Floats first = splat(*b); i + kLanes <= count; i += kLanes) {
    const Floats product = load(a + i) * (b_varies ? load(b + i) : first);
    store(out + i, add ? fma(product, splat(factor), load(out + i)) : product * factor);
  }
  for (; i < count; ++i) {
    const float product = a[i] * b[b_varies ? i : 0];
    out[i] = add ? __builtin_fmaf(product, factor, out[i]) : product * factor;
  }
}

static inline void sigmoid_gate(float* x, const float* gate, int count) {
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) store(x + i, load(x + i) / (1 + exp(-load(gate + i))));
  for (; i < count; ++i) x[i] /= 1 + exp_f32(-gate[i]);
}

static inline void round_to_f16(const float* x, int count, std::uint16_t* out) {
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    store_f16(out + i, max(min(load(x + i), splat(kLargestF16)), splat(-kLargestF16)));
  }
  for (; i < count; ++i) out[i] = to_f16(x[i]);
}

static inline float sum_squares(const float* x, int count) {
  Floats sums[kSumVectors] = {};
  for (int i = 0; i < count; i += kSumLanes) {
    for (int v = 0; v < kSumVectors; ++v) {
      const int at = i + v * kLanes;
      const Floats values = load_first(x + at, count - at, 0);
      sums[v] = fma(values, values, sums[v]);
    }
  }
  return total(sums);
}

static inline float dot(const float* a, const float* b, int count) {
  Floats sums[kSumVectors] = {};
  int i = 0;
  for (; i + kSumLanes <= count; i += kSumLanes) {
    for (int v = 0; v < kSumVectors; ++v)
      sums[v] = fma(load(a + i + v * kLanes), load(b + i + v * kLanes), sums[v]);
  }
  for (int v = 0; v < kSumVectors && i < count; ++v, i += kLanes)
    sums[v] = fma(load_first(a + i, count - i, 0), load_first(b + i, count - i, 0), sums[v]);
  return total(sums);
}

static inline void layer_norm_row(const float* x, const float* weights, const float* bias,
                                  float epsilon, int count, float* out) {
  Floats sums[kSumVectors] = {};
  for (int i = 0; i < count; i += kSumLanes) {
    for (int v = 0; v < kSumVectors; ++v)
      sums[v] += load_first(x + i + v * kLanes, count - i - v * kLanes, 0);
  }
  const float mean = total(sums) / static_cast<float>(count);
  Floats squares[kSumVectors] = {};
  for (int i = 0; i < count; i += kSumLanes) {
    for (int v = 0; v < kSumVectors; ++v) {
      const Floats centred = load_first(x + i + v * kLanes, count - i - v * kLanes, mean) - mean;
      squares[v] = fma(centred, centred, squares[v]);
    }
  }
  const float factor = 1 / __builtin_sqrtf(total(squares) / static_cast<float>(count) + epsilon);
  int i = 0;
  for (; i + kLanes <= count; i += kLanes)
    store(out + i, fma((load(x + i) - mean) * factor, load(weights + i), load(bias + i)));
  for (; i < count; ++i) out[i] = __builtin_fmaf((x[i] - mean) * factor, weights[i], bias[i]);
}

static inline float largest(const float* x, int count) {
  const int whole = count / kLanes * kLanes;
  Floats best = load_first(x + whole, count - whole, -kInfinity);
  for (int i = 0; i < whole; i += kLanes) best = max(load(x + i), best);
  return largest_lane(best);
}

static inline int argmax(const float* x, int count) {
  const Floats best = splat(largest(x, count));
  for (int i = 0; i < count; i += kLanes) {
    const unsigned lanes = equal_lanes(load_first(x + i, count - i, __builtin_nanf("")), best);
    if (lanes != 0) return i + __builtin_ctz(lanes);
  }
  return 0;
}

static inline float exp_sum(const float* x, int count, float shift, float factor, float* out) {
  Floats sums[kSumVectors] = {};
  int i = 0;
  for (; i + kSumLanes <= count; i += kSumLanes) {
    for (int v = 0; v < kSumVectors; ++v) {
      const Floats values = exp((load(x + i + v * kLanes) - shift) * factor);
      store(out + i + v * kLanes, values);
      sums[v] += values;
    }
  }
  for (int v = 0; v < kSumVectors && i < count; ++v, i += kLanes) {
    const Floats values = exp((load_first(x + i, count - i, -kInfinity) - shift) * factor);
    store_first(out + i, count - i, values);
    sums[v] += values;
  }
  return total(sums);
}

}  // namespace tandem
