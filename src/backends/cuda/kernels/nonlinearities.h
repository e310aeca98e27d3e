#pragma once

// The functions of ops/nonlinearity.h, with the bits of the scalar kernels.

#include "backends/cuda/kernels/exact_math.h"

namespace tandem::cuda {

DEVICE float exact_gelu(float x) {
  constexpr float kTerms[] = {kNormalTailSeries[0], kNormalTailSeries[1], kNormalTailSeries[2],
                              kNormalTailSeries[3], kNormalTailSeries[4]};
  const float size = fabsf(x);
  const float t = 1 / fmaf(size, kNormalTailSlope, 1.0F);
  float series = kTerms[0];
  UNROLL for (int term = 1; term < 5; ++term) series = fmaf(series, t, kTerms[term]);
  return fmaf(-size, series * t * exact_exp(x * x * -0.5F), x > 0 ? x : 0.0F);
}

DEVICE float exact_gelu_tanh(float x) {
  return x / (1 + exact_exp(-x * fmaf(x * x, kGeluTanhCubic, kGeluTanhLinear)));
}

DEVICE float exact_tanh(float x) {
  const float small = exact_exp(fabsf(x) * -2);
  const float result = (1 - small) / (1 + small);
  return x < 0 ? -result : x >= 0 ? result : x;
}

DEVICE float apply(Nonlinearity function, float x) {
  if (function == Nonlinearity::kGelu) return exact_gelu(x);
  if (function == Nonlinearity::kGeluTanh) return exact_gelu_tanh(x);
  if (function == Nonlinearity::kTanh) return exact_tanh(x);
  if (function != Nonlinearity::kSignedRoot)
    return sigmoid_gated(function == Nonlinearity::kSilu ? x : 1, x);
  const float root = sqrtf(fmaxf(fabsf(x), kLeastRooted));
  return x > 0 ? root : x < 0 ? -root : x;
}

DEVICE float join_halves(const Gating& gating, float gate, float up) {
  if (gating.kind == Gating::kSilu) return sigmoid_gated(gate, gate) * up;
  if (gating.kind == Gating::kGeluTanh) return exact_gelu_tanh(gate) * up;
  const float gate_limit = gating.gate_limit;
  const float up_limit = gating.up_limit;
  if (gating.kind == Gating::kClamped) {
    gate = gate > gate_limit ? gate_limit : gate;
    up = up > up_limit ? up_limit : up < -up_limit ? -up_limit : up;
    return sigmoid_gated(gate, gate * gating.sharpness) * (up + 1);
  }
  return sigmoid_gated(exact_tanh(gate * (1 / gate_limit)) * gate_limit, gate) *
         (exact_tanh(up * (1 / up_limit)) * up_limit);
}

}  // namespace tandem::cuda
