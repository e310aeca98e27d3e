#pragma once

// The factors of the gated delta rule, and of Mamba-2.

#include "ops/portable_math.h"

namespace tandem {

// Under the root that scales a query or a key to its length.
constexpr float kLengthEpsilon = 1e-6F;

TANDEM_ANY_DEVICE inline double bounded_exp(double x) {
  if (x < -80) return portable_exp(-80);
  return portable_exp(x > 80 ? 80 : x);
}

TANDEM_ANY_DEVICE inline double softplus(float x) {
  return x > 20 ? x : portable_log(1 + bounded_exp(x));
}

// Turns a head's logits into its factors. Mamba-2 has one logit for both, in the strength's place.
TANDEM_ANY_DEVICE inline void open_gates(float& strength, float& decay, bool is_mamba,
                                         float step_bias, float log_rate) {
  const double step = softplus((is_mamba ? strength : decay) + step_bias);
  strength = static_cast<float>(is_mamba ? step : 1 / (1 + bounded_exp(-strength)));
  decay = static_cast<float>(bounded_exp(-bounded_exp(log_rate) * step));
}

}  // namespace tandem
