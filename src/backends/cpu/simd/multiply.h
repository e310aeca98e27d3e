#pragma once

// A tile of rows times a panel. Each lane is one output, and sums its inputs in order.

#include "backends/cpu/simd/level_products.h"
#include "backends/cpu/simd/products.h"
#include "backends/cpu/simd/vector.h"
#include "ops/kernel_table.h"

namespace tandem {

template <int kRows, int kVectors>
[[gnu::always_inline]] static inline void write_sums(const Floats (&sums)[kRows][kVectors],
                                                     const Tile& tile, int column) {
  // Copied, since the compiler must assume that a store could change the tile.
  const Tile to = tile;
  const Floats scale = splat(to.scale);
  TANDEM_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const int first = column + v * kLanes;
    const int count = to.columns - first;
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* out = to.out + r * to.out_stride + first;
      const Floats sum = to.bias != nullptr ? sums[r][v] + load(to.bias + first) : sums[r][v];
      if (count >= kLanes) [[likely]] {
        store(out, to.add ? fma(sum, scale, load(out)) : sum * scale);
      } else {
        store_first(out, count, to.add ? fma(sum, scale, load_first(out, count, 0)) : sum * scale);
      }
    }
  }
}

// One group's share. GCC would drop a call that only prefetches.
[[gnu::always_inline]] static inline void fetch_upcoming(const Tile& tile, int group) {
  const std::byte* lines = tile.upcoming + group * tile.upcoming_lines * kCacheLine;
  for (int line = 0; line < tile.upcoming_lines; ++line)
    __builtin_prefetch(lines + line * kCacheLine, 0, 2);
}

// `kWeights` is a LevelLayout, or the WeightFormat of floats.
template <auto kWeights, int kVectors>
[[gnu::always_inline]] static inline auto read_panel(const std::byte* panel, int column) {
  if constexpr (requires { kWeights.bits; }) {
    return LevelReader<kWeights, kVectors>(panel, column);
  } else if constexpr (kWeights == WeightFormat::kF32) {
    return FloatReader<F32Weights, F32Inputs>{panel, column};
  } else {
    return FloatReader<Bf16Weights, Bf16Inputs>{panel, column};
  }
}

// Each row's sums go on from its kPanel values in `so_far`, unless that is null.
template <auto kWeights, int kRows>
[[gnu::noinline]] static void multiply_rows(const Tile& tile, const float* so_far = nullptr) {
  constexpr int kVectors = tile_vectors(kRows);
  const std::byte* upcoming = tile.upcoming;
  // In a single pass the weights' offsets are constants, if GCC can see that there is only one.
  const int columns = kVectors * kLanes == kPanel ? 1 : tile.columns;
  for (int column = 0; column < columns; column += kVectors * kLanes) {
    // Each pass over the panel fetches its share, so that memory is never left idle.
    const int lines = tile.upcoming_lines * (column + kVectors * kLanes) / kPanel -
                      tile.upcoming_lines * column / kPanel;
    auto reader = read_panel<kWeights, kVectors>(tile.weights, column);
    using Inputs = typename decltype(reader)::Inputs;
    const Inputs* inputs[kRows];
    Floats sums[kRows][kVectors];
    TANDEM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      inputs[r] = reinterpret_cast<const Inputs*>(tile.inputs + r * tile.input_stride);
      __builtin_prefetch(tile.out + r * tile.out_stride + column, 1);
      __builtin_prefetch(tile.out + r * tile.out_stride + column + kVectors * kLanes - 1, 1);
      TANDEM_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = so_far != nullptr ? load(so_far + r * kPanel + column + v * kLanes) : Floats{};
    }
    for (int group = 0; group < tile.groups; ++group) {
      for (int line = 0; line < lines; ++line, upcoming += 64) __builtin_prefetch(upcoming, 0, 2);
      reader.add_group(sums, group, inputs);
      TANDEM_UNROLL
      for (int r = 0; r < kRows; ++r) ++inputs[r];
    }
    write_sums(sums, tile, column);
  }
}

template <WeightFormat kFormat>
static void multiply(const Tile& tile) {
  constexpr int kMostRows = is_quantized(kFormat) ? kIntTileRows : kFloatTileRows;
  with_count<kMostRows>(tile.rows, [&](auto rows) {
    if constexpr (is_quantized(kFormat)) {
      multiply_rows<level_layout(kFormat), decltype(rows)::value>(tile);
    } else {
      multiply_rows<kFormat, decltype(rows)::value>(tile);
    }
  });
}

// Calls body.operator()<format>().
template <int kFormat = static_cast<int>(WeightFormat::kInt8), typename Body>
static inline void for_each_quantized_format(const Body& body) {
  body.template operator()<static_cast<WeightFormat>(kFormat)>();
  if constexpr (kFormat + 1 < kPackedFormats) for_each_quantized_format<kFormat + 1>(body);
}

}  // namespace tandem
