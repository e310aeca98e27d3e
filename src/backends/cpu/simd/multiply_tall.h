#pragma once

// Many rows times a panel of packed levels. A slice of the panel is unpacked once, and serves all
// the rows from the first-level cache. Their sums wait in memory for the next slice, so each still
// adds its groups in order.

#include "backends/cpu/simd/multiply.h"

namespace tandem {

constexpr int kSliceGroups = 4 * kSuperGroups;

using Unpack = void (*)(const std::byte* panel, int first_group, int groups, std::byte* out);

template <LevelLayout kLayout>
static void unpack_slice(const std::byte* panel, int first_group, int groups, std::byte* out) {
  constexpr LevelLayout kTo = unpacked_layout(kLayout);
  constexpr int kRaise = raise_bits(kLayout);
  constexpr std::uint32_t kFurther = kRaise == 0 ? 0 : (1 << raise_bits(kTo)) - (1 << kRaise);
  LevelReader<kLayout, kPanel / kLanes> reader(panel + kLayout.bytes(first_group) * kPanel, 0);
  for (int group = 0; group < groups; ++group) {
    reader.template unpack_group<kTo>(group, out + kTo.bytes(group) * kPanel,
                                      [](Words(&quads)[kGroup / 4]) {
                                        TANDEM_UNROLL
                                        for (Words& quad : quads) quad += kFurther * 0x01010101;
                                      });
  }
}

// In tiles of two heights, which share the fetching of upcoming weights.
template <LevelLayout kUnpacked>
[[gnu::always_inline]] static inline void multiply_slice(const Tile& slice, const float* so_far) {
  static_assert(kFewestTallRows >= (kIntTileRows - 1) * (kIntTileRows - 1));
  const int tiles = divide_up(slice.rows, kIntTileRows);
  const int shorter = tiles * kIntTileRows - slice.rows;
  const int lines = divide_up(slice.upcoming_lines, tiles);
  Tile tile = slice;
  for (int index = 0; index < tiles; ++index) {
    tile.rows = index < shorter ? kIntTileRows - 1 : kIntTileRows;
    tile.upcoming_lines = larger(0, smaller(lines, slice.upcoming_lines - index * lines));
    index < shorter ? multiply_rows<kUnpacked, kIntTileRows - 1>(tile, so_far)
                    : multiply_rows<kUnpacked, kIntTileRows>(tile, so_far);
    tile.inputs += tile.rows * tile.input_stride;
    tile.out += tile.rows * tile.out_stride;
    tile.upcoming += tile.upcoming_lines * tile.groups * kCacheLine;
    if (so_far != nullptr) so_far += tile.rows * kPanel;
  }
}

template <LevelLayout kUnpacked>
[[gnu::noinline]] static void multiply_in_slices(const Tile& tile, Unpack unpack) {
  alignas(kCacheLine) std::byte weights[kUnpacked.bytes(kSliceGroups) * kPanel];
  alignas(kCacheLine) float sums[kMostTallRows * kPanel];
  const Tile into_sums{.inputs = tile.inputs,
                       .input_stride = tile.input_stride,
                       .rows = tile.rows,
                       .out = sums,
                       .out_stride = kPanel,
                       .columns = kPanel,
                       .scale = 1,
                       .upcoming = tile.upcoming,
                       .upcoming_lines = tile.upcoming_lines};
  for (int first = 0; first < tile.groups; first += kSliceGroups) {
    Tile slice = first + kSliceGroups < tile.groups ? into_sums : tile;
    slice.weights = weights;
    slice.groups = smaller(kSliceGroups, tile.groups - first);
    slice.inputs += first * sizeof(Int8Inputs);
    slice.upcoming += first * tile.upcoming_lines * kCacheLine;
    unpack(tile.weights, first, slice.groups, weights);
    multiply_slice<kUnpacked>(slice, first > 0 ? sums : nullptr);
  }
}

template <LevelLayout kLayout>
static void multiply_tall(const Tile& tile) {
  multiply_in_slices<unpacked_layout(kLayout)>(tile, unpack_slice<kLayout>);
}

// Whole bytes gain nothing.
template <WeightFormat kFormat>
static consteval Multiply tall_kernel() {
  if constexpr (is_quantized(kFormat) && level_layout(kFormat).bits < 8) {
    return multiply_tall<level_layout(kFormat)>;
  }
  return nullptr;
}

}  // namespace tandem
