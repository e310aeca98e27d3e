#pragma once

// The order of every sum across a row.

#include <array>

#include "ops/layout.h"

namespace tandem {

// Element i goes to lane i mod 16. The lanes are then added as a tree, upper half onto lower.
using Lanes = std::array<float, kSumLanes>;

static inline float total(Lanes lanes) {
  for (int half = kSumLanes / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

}  // namespace tandem
