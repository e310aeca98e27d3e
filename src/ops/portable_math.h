#pragma once

// Double-precision functions built from +, -, * and /, whose bits depend on no library or
// processor. They are good to about 1e-15, for arguments in the ranges given.

namespace tandem {

struct CosSin {
  double cos;
  double sin;
};

double portable_log(double x);      // x > 0
double portable_exp(double x);      // |x| < 700
CosSin portable_cos_sin(double x);  // |x| < 1e8

}  // namespace tandem
