#pragma once

// Functions of one value, and the constants that define their bits.

namespace tandem {

// kGelu is x * Phi(x), with the error function. kGeluTanh is its usual approximation.
// kSignedRoot is sign(x) * sqrt(max(|x|, kLeastRooted)).
enum class Nonlinearity { kGelu, kGeluTanh, kTanh, kSilu, kSigmoid, kSignedRoot };
constexpr int kNonlinearities = 6;
constexpr float kLeastRooted = 1e-6F;

// after * function(before * x)
struct Activation {
  Nonlinearity function = Nonlinearity::kGelu;
  float before = 1;
  float after = 1;
};

// limit * tanh(x / limit)
[[gnu::always_inline]] constexpr Activation soft_cap(float limit) {
  return {Nonlinearity::kTanh, 1 / limit, limit};
}

// How a gated MLP joins its gate g and its other half u.
struct Gating {
  enum Kind {
    kSilu,        // silu(g) * u
    kGeluTanh,    // gelu(g) * u
    kClamped,     // g * sigmoid(sharpness * g) * (u + 1), with g below its limit and u within its
    kSoftCapped,  // cap(g) * sigmoid(g) * cap(u), each with a soft cap at its limit
  };

  Kind kind = kSilu;
  float gate_limit = 0;
  float up_limit = 0;
  float sharpness = 1;
};

// Phi(-a) = t * series(t) * exp(-a^2 / 2), with t = 1 / (1 + slope * a), to within 1e-7. It is
// formula 7.1.26 of Abramowitz and Stegun.
constexpr float kNormalTailSlope = 0.231641888F;
constexpr float kNormalTailSeries[] = {0.5307027145F, -0.7265760135F, 0.7107068705F, -0.142248368F,
                                       0.127414796F};

// kGeluTanh is x * sigmoid(x * (linear + cubic * x^2)).
constexpr float kGeluTanhLinear = 1.59576912F;
constexpr float kGeluTanhCubic = 0.0713548163F;

}  // namespace tandem
