#pragma once

// One group of a tile's inputs times one block of f32 or bf16 weights:
// sums[r][v] += inputs[r] . weights, for the columns from `column` on.

#include "backends/cpu/simd/vector.h"

namespace tandem {

// Keeps `values` in memory. A splat from there takes no arithmetic port, and one from a register
// does.
template <typename T>
static inline void keep_in_memory(T& values) {
  asm("" : "+m"(values));
}

// Adds one input's products.
template <int kRows, int kVectors, typename Input>
[[gnu::always_inline]] static inline void add_input(Floats (&sums)[kRows][kVectors],
                                                    const Floats (&w)[kVectors],
                                                    const Input& input_of) {
  TANDEM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Floats x = splat(input_of(r));
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(w[v], x, sums[r][v]);
  }
}

template <int kRows, int kVectors>
[[gnu::always_inline]] static inline void add_group(Floats (&sums)[kRows][kVectors],
                                                    const F32Weights& weights, int column,
                                                    const F32Inputs* (&inputs)[kRows]) {
  for (int i = 0; i < kGroup; ++i) {
    Floats w[kVectors];
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) w[v] = load(&weights.values[i][column + v * kLanes]);
    add_input(sums, w, [&](int r) { return inputs[r]->values[i]; });
  }
}

#ifdef __AVX512BF16__

template <int kRows, int kVectors>
[[gnu::always_inline]] static inline void add_group(Floats (&sums)[kRows][kVectors],
                                                    const Bf16Weights& weights, int column,
                                                    const Bf16Inputs* (&inputs)[kRows]) {
#pragma GCC unroll 2
  for (int pair = 0; pair < kGroup / 2; ++pair) {
    Words w[kVectors];
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) w[v] = load_words(weights.values[pair][column + v * kLanes]);
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words x = splat_word(&inputs[r]->values[2 * pair]);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = dot_bf16(sums[r][v], w[v], x);
    }
  }
}

#else

// Inputs are widened a vector at a time, which leaves the loop little but its FMAs.
template <int kRows, int kVectors>
[[gnu::always_inline]] static inline void add_group(Floats (&sums)[kRows][kVectors],
                                                    const Bf16Weights& weights, int column,
                                                    const Bf16Inputs* (&inputs)[kRows]) {
  alignas(kCacheLine) float halves[2][kRows][kGroup / 2];
  TANDEM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    for (int pair = 0; pair < kGroup / 2; pair += kLanes) {
      const Words x = load_words(&inputs[r]->values[2 * pair]);
      store(&halves[0][r][pair], as_floats(x & 0xffff0000));
      store(&halves[1][r][pair], as_floats(x << 16));
    }
  }
  keep_in_memory(halves);
  // Unrolled, it spills sums.
#pragma GCC unroll 1
  for (int pair = 0; pair < kGroup / 2; ++pair) {
    TANDEM_UNROLL
    for (int half = 0; half < 2; ++half) {
      Floats w[kVectors];
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Words both = load_words(weights.values[pair][column + v * kLanes]);
        w[v] = as_floats(half == 0 ? both & 0xffff0000 : both << 16);
      }
      add_input(sums, w, [&](int r) { return halves[half][r][pair]; });
    }
  }
}

#endif

// Each instruction set has a class of its own.
namespace {

// Walks along a panel, for the columns from `column` on.
template <typename Weights, typename GroupOfInputs>
struct FloatReader {
  using Inputs = GroupOfInputs;

  template <int kRows, int kVectors>
  [[gnu::always_inline]] void add_group(Floats (&sums)[kRows][kVectors], int group,
                                        const Inputs* (&inputs)[kRows]) const {
    tandem::add_group(sums, reinterpret_cast<const Weights*>(panel)[group], column, inputs);
  }

  const std::byte* panel;
  int column;
};

}  // namespace
}  // namespace tandem
