#pragma once

#include <utility>

#include "backends/cpu/simd/vector.h"

namespace tandem {

// The rounds whose pairs lie within a vector. A product with 1 or -1 is exact.
template <int kDistance, int... kLane>
[[gnu::always_inline]] static inline Floats butterflies(
    Floats x, std::integer_sequence<int, kLane...> lanes) {
  if constexpr (kDistance == kLanes) {
    return x;
  } else {
    const Floats signs = {((kLane & kDistance) != 0 ? -1.0F : 1.0F)...};
    return butterflies<2 * kDistance>(
        fma(x, signs, __builtin_shufflevector(x, x, (kLane ^ kDistance)...)), lanes);
  }
}

static void hadamard_groups(float* x, int groups) {
  constexpr int kVectors = kGroup / kLanes;
  for (; groups > 0; --groups, x += kGroup) {
    Floats parts[kVectors];
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v)
      parts[v] = butterflies<1>(load(x + v * kLanes), std::make_integer_sequence<int, kLanes>());
    for (int distance = 1; distance < kVectors; distance *= 2) {
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        if ((v & distance) != 0) continue;
        const Floats low = parts[v];
        parts[v] = low + parts[v | distance];
        parts[v | distance] = low - parts[v | distance];
      }
    }
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) store(x + v * kLanes, parts[v]);
  }
}

}  // namespace tandem
