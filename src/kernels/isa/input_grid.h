#pragma once

// How a group of Int8Inputs gets its scale.

#include "kernels/isa/float_bits.h"

namespace tandem {

// An activation must stay below 127.5 and a pair's sum below 128, or rounding could carry it out of
// its range. So a group's extent is the largest of its pairs' sums and this times its activations.
constexpr float kHeadroom = 128 / 127.49F;

struct InputGrid {
  float scale;
  float inverse;
};

// Of the finest few grids that hold the extent, the one whose squared error, in levels, is least by
// error_of(inverse). The choice wins back much of what the bound on pairs costs.
template <typename ErrorOf>
[[gnu::always_inline]] static inline InputGrid choose_input_grid(float extent,
                                                                 const ErrorOf& error_of) {
  static constexpr float kLevels[] = {127.999F, 126.8F, 125.6F, 124.4F};
  static constexpr float kSteps[] = {1 / 128.F, 1 / kLevels[1], 1 / kLevels[2], 1 / kLevels[3]};
  const float inverse = extent > kSmallestGroup ? 1 / extent : 0;
  // An error's lowest bits give way to its grid's index, so that no branch depends on the data.
  std::uint32_t best = ~0U;
#pragma GCC unroll 4
  for (std::uint32_t grid = 0; grid < 4; ++grid) {
    const float error = error_of(kLevels[grid] * inverse) * (kSteps[grid] * kSteps[grid]);
    const std::uint32_t rank = (bits_of(error) & ~3U) | grid;
    best = rank < best ? rank : best;
  }
  return {extent * kSteps[best & 3], kLevels[best & 3] * inverse};
}

}  // namespace tandem
