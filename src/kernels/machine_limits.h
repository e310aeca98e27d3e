#pragma once

#include "kernels/cpu.h"
#include "kernels/layout.h"

namespace tandem {

struct MachineLimits {
  double bytes_per_second = 0;       // read from memory
  double operations_per_second = 0;  // a multiply-add is two
};

// The best of a few short runs on all of `cpu`'s threads. Takes about a second, and 512 MiB.
MachineLimits measure_limits(Cpu& cpu, Precision precision);

}  // namespace tandem
