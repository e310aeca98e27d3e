#include "ops/portable_math.h"

#include <array>
#include <cmath>
#include <numbers>

namespace tandem {
namespace {

constexpr auto kInverseFactorials = [] {
  std::array<double, 18> values{1};
  double factorial = 1;
  for (std::size_t n = 1; n < values.size(); ++n) values[n] = 1 / (factorial *= n);
  return values;
}();

double nearest_integer(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

// The sum of x^k / (first + step * k)! over k.
double series(double x, int first, int step) {
  double sum = 0;
  for (int n = first + 16; n >= first; n -= step) sum = sum * x + kInverseFactorials[n];
  return sum;
}

}  // namespace

double portable_log(double x) {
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

double portable_exp(double x) {
  const double n = nearest_integer(x * std::numbers::log2e);
  return std::ldexp(series(x - n * std::numbers::ln2, 0, 1), static_cast<int>(n));
}

CosSin portable_cos_sin(double x) {
  // pi / 2 in two parts, the first so short that its product with `quarters` is exact.
  constexpr double kQuarterHigh = 0x1.921fb5p0;
  constexpr double kQuarterLow = 0x1.110b4611a6263p-26;
  const double quarters = nearest_integer(x * (2 * std::numbers::inv_pi));
  const double r = (x - quarters * kQuarterHigh) - quarters * kQuarterLow;
  const double cos = series(-r * r, 0, 2);
  const double sin = r * series(-r * r, 1, 2);
  const CosSin by_quarter[] = {{cos, sin}, {-sin, cos}, {-cos, -sin}, {sin, -cos}};
  return by_quarter[static_cast<long long>(quarters) & 3];
}

}  // namespace tandem
