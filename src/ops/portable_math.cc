#include "ops/portable_math.h"

namespace tandem {

CosSin portable_cos_sin(double x) {
  // pi / 2 in two parts, the first so short that its product with `quarters` is exact.
  constexpr double kQuarterHigh = 0x1.921fb5p0;
  constexpr double kQuarterLow = 0x1.110b4611a6263p-26;
  const double quarters = portable::nearest_integer(x * (2 * std::numbers::inv_pi));
  const double r = (x - quarters * kQuarterHigh) - quarters * kQuarterLow;
  const double cos = portable::series<0, 2>(-r * r);
  const double sin = r * portable::series<1, 2>(-r * r);
  const CosSin by_quarter[] = {{cos, sin}, {-sin, cos}, {-cos, -sin}, {sin, -cos}};
  return by_quarter[static_cast<long long>(quarters) & 3];
}

}  // namespace tandem
