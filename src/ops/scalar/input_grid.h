#pragma once

// How a group of Int8Inputs gets its scale.

#include "ops/scalar/float_bits.h"

namespace tandem {

// An activation must stay below 127.5 and a pair's sum below 128, or rounding could carry it out of
// its range. So a group's extent is the largest of its pairs' sums and this times its activations.
constexpr float kHeadroom = 128 / 127.49F;

// The levels that the extent may go to.
constexpr int kInputGrids = 4;
static constexpr float kExtentLevels[kInputGrids] = {127.999F, 126.8F, 125.6F, 124.4F};

static inline float grid_inverse(float extent, int grid) {
  return kExtentLevels[grid] * (extent > kSmallestGroup ? 1 / extent : 0);
}

static inline float grid_scale(float extent, int grid) {
  static constexpr float kSteps[] = {1 / 128.F, 1 / kExtentLevels[1], 1 / kExtentLevels[2],
                                     1 / kExtentLevels[3]};
  return extent * kSteps[grid];
}

// The grid that lies nearest to the activations, given each one's squared error in levels. The
// choice wins back much of what the bound on pairs costs.
static inline int best_grid(const float (&errors)[kInputGrids]) {
  // An error's lowest bits give way to its grid's index, so that no branch depends on the data.
  std::uint32_t best = ~0U;
  for (int grid = 0; grid < kInputGrids; ++grid) {
    const float step = grid_scale(1, grid);
    const std::uint32_t rank = (bits_of(errors[grid] * (step * step)) & ~3U) | grid;
    best = rank < best ? rank : best;
  }
  return static_cast<int>(best & 3);
}

}  // namespace tandem
