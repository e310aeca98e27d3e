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

static inline Floats silu_lanes(Floats x) { return x / (1 + exp(-x)); }
static inline Floats sigmoid_lanes(Floats x) { return 1 / (1 + exp(-x)); }

static inline void apply_gate(float* gate, const float* up, int count, const Gating& gating) {
  const auto for_each = [&](const auto& join) {
    for (int i = 0; i < count; i += kLanes) store(gate + i, join(load(gate + i), load(up + i)));
  };
  const float gate_limit = gating.gate_limit;
  const float up_limit = gating.up_limit;
  const float sharpness = gating.sharpness;
  switch (gating.kind) {
    case Gating::kSilu:
      return for_each([](Floats g, Floats u) { return silu_lanes(g) * u; });
    case Gating::kGeluTanh:
      return for_each([](Floats g, Floats u) { return gelu_tanh_lanes(g) * u; });
    case Gating::kClamped:
      return for_each([=](Floats g, Floats u) {
        g = g > gate_limit ? splat(gate_limit) : g;
        u = u > up_limit ? splat(up_limit) : u < -up_limit ? splat(-up_limit) : u;
        return g / (1 + exp(-(g * sharpness))) * (u + 1);
      });
    case Gating::kSoftCapped:
      return for_each([=](Floats g, Floats u) {
        return tanh_lanes(g * (1 / gate_limit)) * gate_limit / (1 + exp(-g)) *
               (tanh_lanes(u * (1 / up_limit)) * up_limit);
      });
  }
}

template <Floats kFunction(Floats)>
static void apply_to_lanes(float* x, int count) {
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) store(x + i, kFunction(load(x + i)));
  if (i < count) store_first(x + i, count - i, kFunction(load_first(x + i, count - i, 0)));
}

}  // namespace tandem
