#pragma once

// The factors of the gated delta rule.

#include "ops/portable_math.h"

namespace tandem {

// Under the root that scales a query or a key to its length.
constexpr float kLengthEpsilon = 1e-6F;

TANDEM_ANY_DEVICE inline double bounded_exp(double x) {
  if (x < -80) return portable_exp(-80);
  return portable_exp(x > 80 ? 80 : x);
}

TANDEM_ANY_DEVICE inline float strength_of(float logit) {
  return static_cast<float>(1 / (1 + bounded_exp(-logit)));
}

TANDEM_ANY_DEVICE inline float decay_of(float step, float log_rate) {
  const double softplus = step > 20 ? step : portable_log(1 + bounded_exp(step));
  return static_cast<float>(bounded_exp(-bounded_exp(log_rate) * softplus));
}

}  // namespace tandem
