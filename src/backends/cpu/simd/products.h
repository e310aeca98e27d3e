#pragma once

// One group of a tile's inputs times one block of weights, at each format:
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

// What int8 and int4 do differently. A quad is four consecutive inputs.
static inline Ints start_dot(const Int8Weights&, const Int8Inputs& x) {
  return start_int8(x.offset);
}
static inline Words load_quad(const Int8Weights& weights, int quad, int column) {
  return load_words(weights.values[quad][column]);
}
static inline Ints add_quad(const Int8Weights&, Ints dot, Words w, Words x) {
  return add_int8(dot, w, x);
}
static inline Ints finish_dot(const Int8Weights&, Ints dot, const Int8Inputs&) { return dot; }

static inline Ints start_dot(const Int4Weights&, const Int8Inputs& x) {
  return start_int4(x.offset);
}
static inline Words load_quad(const Int4Weights& weights, int quad, int column) {
  return load_words(weights.values[quad / 2][column]) >> (quad % 2 * 4) & 0x0f0f0f0f;
}
static inline Ints add_quad(const Int4Weights&, Ints dot, Words w, Words x) {
  return add_int4(dot, w, x);
}
static inline Ints finish_dot(const Int4Weights&, Ints dot, const Int8Inputs& x) {
  return finish_int4(dot, x.offset);
}

template <int kRows, int kVectors, typename Weights>
[[gnu::always_inline]] static inline void add_group(Floats (&sums)[kRows][kVectors],
                                                    const Weights& weights, int column,
                                                    const Int8Inputs* (&inputs)[kRows]) {
  Ints dots[kRows][kVectors];
  TANDEM_UNROLL
  for (int r = 0; r < kRows; ++r) {
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) dots[r][v] = start_dot(weights, *inputs[r]);
  }
  TANDEM_UNROLL
  for (int quad = 0; quad < kGroup / 4; ++quad) {
    Words w[kVectors];
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) w[v] = load_quad(weights, quad, column + v * kLanes);
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Words x = splat_word(&inputs[r]->values[4 * quad]);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v) dots[r][v] = add_quad(weights, dots[r][v], w[v], x);
    }
  }
  TANDEM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Floats scales = load_bf16(&weights.scales[column + v * kLanes]);
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats dot = to_floats(finish_dot(weights, dots[r][v], *inputs[r]));
      sums[r][v] = fma(dot, scales * inputs[r]->scale, sums[r][v]);
    }
  }
}

}  // namespace tandem
