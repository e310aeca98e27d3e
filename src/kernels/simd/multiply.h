#pragma once

// A tile of rows times a panel. Each lane is one output, and sums its inputs in order.

#include "kernels/isa/table.h"
#include "kernels/simd/vector.h"

namespace tandem {

// sums[r][v] += inputs[r] . weights, for the columns from `column` on.
template <int kRows, int kVectors>
[[gnu::always_inline]] static inline void add_group(Floats (&sums)[kRows][kVectors],
                                                    const F32Weights& weights, int column,
                                                    const F32Inputs* (&inputs)[kRows]) {
  for (int i = 0; i < kGroup; ++i) {
    Floats w[kVectors];
    TANDEM_UNROLL
    for (int v = 0; v < kVectors; ++v) w[v] = load(&weights.values[i][column + v * kLanes]);
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats x = splat(inputs[r]->values[i]);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = fma(w[v], x, sums[r][v]);
    }
  }
}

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

template <int kRows, int kVectors>
[[gnu::always_inline]] static inline void write_sums(const Floats (&sums)[kRows][kVectors],
                                                     const Tile& tile, int column) {
  // Copied, since the compiler must assume that a store could change the tile.
  const Tile to = tile;
  TANDEM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int first = column + v * kLanes;
    const int count = to.columns - first;
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* out = to.out + r * to.out_stride + first;
      const Floats sum = to.bias != nullptr ? sums[r][v] + load(to.bias + first) : sums[r][v];
      if (count >= kLanes) [[likely]] {
        store(out, to.add ? load(out) + sum : sum);
      } else {
        store_first(out, count, to.add ? load_first(out, count, 0) + sum : sum);
      }
    }
  }
}

template <typename Weights, typename Inputs, int kRows>
[[gnu::noinline]] static void multiply_rows(const Tile& tile) {
  constexpr int kVectors = tile_vectors(kRows);
  const auto* weights = reinterpret_cast<const Weights*>(tile.weights);
  const std::byte* upcoming = tile.upcoming;
  for (int column = 0; column < tile.columns; column += kVectors * kLanes) {
    // Each pass over the panel fetches its share, so that memory is never left idle.
    const int lines = tile.upcoming_lines * (column + kVectors * kLanes) / kPanel -
                      tile.upcoming_lines * column / kPanel;
    const Inputs* inputs[kRows];
    Floats sums[kRows][kVectors];
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      inputs[r] = reinterpret_cast<const Inputs*>(tile.inputs + r * tile.input_stride);
      __builtin_prefetch(tile.out + r * tile.out_stride + column, 1);
      __builtin_prefetch(tile.out + r * tile.out_stride + column + kVectors * kLanes - 1, 1);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Floats{};
    }
    for (int group = 0; group < tile.groups; ++group) {
      for (int line = 0; line < lines; ++line, upcoming += 64) __builtin_prefetch(upcoming, 0, 2);
      add_group(sums, weights[group], column, inputs);
      TANDEM_UNROLL
      for (int r = 0; r < kRows; ++r) ++inputs[r];
    }
    write_sums(sums, tile, column);
  }
}

template <typename Weights, typename Inputs, int kMostRows>
static void multiply(const Tile& tile) {
  with_count<kMostRows>(
      tile.rows, [&](auto rows) { multiply_rows<Weights, Inputs, decltype(rows)::value>(tile); });
}

}  // namespace tandem
