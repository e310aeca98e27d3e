#pragma once

// Functions of one value, and the constants that define their bits.

namespace tandem {

// kGelu is x * Phi(x), with the error function. kGeluTanh is its usual approximation.
enum class Nonlinearity { kGelu, kGeluTanh, kTanh };
constexpr int kNonlinearities = 3;

// Phi(-a) = t * series(t) * exp(-a^2 / 2), with t = 1 / (1 + slope * a), to within 1e-7. It is
// formula 7.1.26 of Abramowitz and Stegun.
constexpr float kNormalTailSlope = 0.231641888F;
constexpr float kNormalTailSeries[] = {0.5307027145F, -0.7265760135F, 0.7107068705F, -0.142248368F,
                                       0.127414796F};

// kGeluTanh is x * sigmoid(x * (linear + cubic * x^2)).
constexpr float kGeluTanhLinear = 1.59576912F;
constexpr float kGeluTanhCubic = 0.0713548163F;

}  // namespace tandem
