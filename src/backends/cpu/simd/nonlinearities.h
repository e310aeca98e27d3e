#pragma once

#include "backends/cpu/simd/encode.h"
#include "backends/cpu/simd/vector.h"
#include "ops/nonlinearity.h"

namespace tandem {

static inline Floats gelu_lanes(Floats x) {
  const Floats size = magnitude(x);
  const Floats t = 1 / fma(size, splat(kNormalTailSlope), splat(1));
  Floats series = splat(kNormalTailSeries[0]);
  for (int term = 1; term < 5; ++term) series = fma(series, t, splat(kNormalTailSeries[term]));
  const Floats tail = series * t * exp(x * x * -0.5F);
  return fma(-size, tail, x > 0 ? x : Floats{});
}

static inline Floats gelu_tanh_lanes(Floats x) {
  return x / (1 + exp(-x * fma(x * x, splat(kGeluTanhCubic), splat(kGeluTanhLinear))));
}

static inline Floats tanh_lanes(Floats x) {
  const Floats size = magnitude(x);
  const Floats small = exp(size * -2);
  const Floats result = (1 - small) / (1 + small);
  return x < 0 ? -result : x >= 0 ? result : x;
}

template <Floats kFunction(Floats)>
static void apply_to_lanes(float* x, int count) {
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) store(x + i, kFunction(load(x + i)));
  if (i < count) store_first(x + i, count - i, kFunction(load_first(x + i, count - i, 0)));
}

}  // namespace tandem
