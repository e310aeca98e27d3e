#pragma once

// Double-precision functions built from +, -, * and /, whose bits depend on no library or
// processor. They are good to about 1e-15, for arguments in the ranges given.

#include <cmath>
#include <numbers>

#ifdef __CUDACC__
#define TANDEM_ANY_DEVICE __host__ __device__
#else
#define TANDEM_ANY_DEVICE
#endif

namespace tandem {
namespace portable {

constexpr double nearest_integer(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

constexpr double inverse_factorial(int n) {
  double factorial = 1;
  for (; n > 1; --n) factorial *= n;
  return 1 / factorial;
}

// The sum of x^k / (kFirst + kStep * k)! over k, up to the factorial of kLast.
template <int kFirst, int kStep, int kLast = kFirst + 16>
constexpr double series(double x) {
  constexpr double kTerm = inverse_factorial(kFirst);
  if constexpr (kFirst == kLast) {
    return kTerm;
  } else {
    return series<kFirst + kStep, kStep, kLast>(x) * x + kTerm;
  }
}

}  // namespace portable

// x > 0
TANDEM_ANY_DEVICE inline double portable_log(double x) {
  int exponent = 0;
  double fraction = std::frexp(x, &exponent);
  if (fraction < std::numbers::sqrt2 / 2) {
    fraction *= 2;
    --exponent;
  }
  // ln(f) = 2 atanh((f - 1) / (f + 1))
  const double z = (fraction - 1) / (fraction + 1);
  double sum = 0;
  for (int n = 23; n >= 1; n -= 2) sum = sum * (z * z) + 1.0 / n;
  return 2 * z * sum + exponent * std::numbers::ln2;
}

// |x| < 700
TANDEM_ANY_DEVICE inline double portable_exp(double x) {
  const double n = portable::nearest_integer(x * std::numbers::log2e);
  return std::ldexp(portable::series<0, 1>(x - n * std::numbers::ln2), static_cast<int>(n));
}

struct CosSin {
  double cos;
  double sin;
};

CosSin portable_cos_sin(double x);  // |x| < 1e8

}  // namespace tandem
