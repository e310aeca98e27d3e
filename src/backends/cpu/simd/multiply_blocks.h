#pragma once

// Tall tiles on a matrix unit, which multiplies a block of rows by a block of outputs. Every
// quantized format is first unpacked to signed bytes, so no sum needs a correction.

#include "backends/cpu/simd/multiply_tall.h"

#ifdef __aarch64__
#include "backends/cpu/simd/matrix_i8mm.h"
#else
#include "backends/cpu/simd/matrix_amx.h"
#endif

namespace tandem {

// This many groups of a panel and of 16 rows take at most 36 KiB of the first-level cache.
constexpr int kBlockSliceGroups = 2 * kSuperGroups;

template <LevelLayout kLayout>
static void unpack_signed(const std::byte* panel, int first_group, int groups, std::byte* out) {
  constexpr LevelLayout kSigned = signed_layout(kLayout);
  LevelReader<kLayout, kPanel / kLanes> reader(panel + kLayout.bytes(first_group) * kPanel, 0);
  for (int group = 0; group < groups; ++group) {
    reader.template unpack_group<kSigned>(
        group, out + kSigned.bytes(group) * kPanel, [](Words(&quads)[kGroup / 4]) {
          constexpr std::uint8_t kRaised = raise_bits(kLayout) == 0 ? 0 : 1 << raise_bits(kLayout);
          TANDEM_UNROLL
          for (Words& quad : quads) quad = Words(Bytes(quad) - kRaised);
          arrange_quads(quads);
        });
  }
}

[[gnu::always_inline]] static inline void fetch_outputs(const Tile& tile, int first_row,
                                                        int end_row) {
  for (int row = first_row; row < end_row; ++row) {
    __builtin_prefetch(tile.out + row * tile.out_stride, 1);
    __builtin_prefetch(tile.out + row * tile.out_stride + kPanel - 1, 1);
  }
}

static inline void write_outputs(const Tile& tile, int first_row, int end_row, const float* sums) {
  Tile one_row = tile;
  for (int row = first_row; row < end_row; ++row, sums += kPanel) {
    Floats vectors[1][kPanel / kLanes];
    TANDEM_UNROLL
    for (int v = 0; v < kPanel / kLanes; ++v) vectors[0][v] = load(sums + v * kLanes);
    one_row.out = tile.out + row * tile.out_stride;
    write_sums(vectors, one_row, 0);
  }
}

// The last block reaches back over rows that are done, and its results for those are dropped.
template <LevelLayout kSigned>
[[gnu::noinline]] static void multiply_signed(const Tile& tile, Unpack unpack) {
  static_assert(kFewestTallRows >= kBlockRows && kMostTallRows % kBlockRows == 0);
  alignas(kCacheLine) std::byte weights[kSigned.bytes(kBlockSliceGroups) * kPanel];
  alignas(kCacheLine) float sums[kMostTallRows / kBlockRows][kBlockRows * kPanel];
  const int blocks = divide_up(tile.rows, kBlockRows);
  __builtin_memset(sums, 0, blocks * sizeof(sums[0]));
  // The passes over a slice share the fetching of upcoming weights.
  const int lines = divide_up(tile.upcoming_lines, blocks * divide_up(tile.columns, kBlockColumns));
  MatrixUnit<kSigned> unit;
  Tile block = tile;
  block.weights = weights;
  for (int group = 0; group < tile.groups; group += kBlockSliceGroups) {
    block.groups = smaller(kBlockSliceGroups, tile.groups - group);
    unpack(tile.weights, group, block.groups, weights);
    const bool last_slice = group + block.groups == tile.groups;
    int lines_left = tile.upcoming_lines;
    for (int index = 0; index < blocks; ++index) {
      const int done = index * kBlockRows;
      const int first = smaller(done, tile.rows - kBlockRows);
      block.inputs = tile.inputs + first * tile.input_stride + group * sizeof(Int8Inputs);
      if (last_slice) fetch_outputs(tile, done, first + kBlockRows);
      for (int column = 0; column < tile.columns; column += kBlockColumns) {
        block.upcoming_lines = smaller(lines, lines_left);
        unit.add_block(block, column, sums[index]);
        lines_left -= block.upcoming_lines;
        block.upcoming += block.upcoming_lines * block.groups * kCacheLine;
      }
      if (last_slice)
        write_outputs(tile, done, first + kBlockRows, sums[index] + (done - first) * kPanel);
    }
  }
}

template <LevelLayout kLayout>
static void multiply_on_matrix_unit(const Tile& tile) {
  multiply_signed<signed_layout(kLayout)>(tile, unpack_signed<kLayout>);
}

static inline void use_matrix_unit(KernelTable& table) {
  for_each_quantized_format([&]<WeightFormat kFormat>() {
    table.multiply_tall[static_cast<int>(kFormat)] = multiply_on_matrix_unit<level_layout(kFormat)>;
  });
  table.multiply_in_registers[static_cast<int>(ActivationFormat::kInt8)] = probe_matrix_unit;
}

}  // namespace tandem
