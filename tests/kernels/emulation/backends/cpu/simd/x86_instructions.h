#pragma once

// Takes the place of the file of this name in src/. AVX2 is real, and the rest is modelled.

#include <immintrin.h>

#include "kernels/emulation/amx_model.h"
#include "kernels/emulation/avx512_model.h"

namespace tandem {

template <typename Vector>
static Vector in_order(Vector sum) {
  return sum;
}

template <typename Vector>
static void hide_value(Vector& /*x*/) {}

template <typename Sums, typename Quads>
static Sums vpdpbusd(Sums sums, Quads unsigned_bytes, Quads signed_bytes) {
  const auto* left = reinterpret_cast<const std::uint8_t*>(&unsigned_bytes);
  const auto* right = reinterpret_cast<const std::int8_t*>(&signed_bytes);
  for (unsigned i = 0; i < sizeof(Quads); i += 4) {
    sums[i / 4] += left[i] * right[i] + left[i + 1] * right[i + 1] + left[i + 2] * right[i + 2] +
                   left[i + 3] * right[i + 3];
  }
  return sums;
}

}  // namespace tandem
