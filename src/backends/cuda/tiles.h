#pragma once

// The shapes in which the two large kernels are compiled. None changes a bit.

#include <array>

#include "backends/cuda/launch.h"
#include "backends/cuda/layout.h"

namespace tandem::cuda {

// A block's share of a product. One further warp copies operands into a ring of stages.
struct LinearTile {
  static constexpr int kMostStages = 16;
  static constexpr int kBarrierBytes = 2 * kMostStages * 8;

  int output_strips;  // of a warp
  int row_strips;
  int output_warps;
  int row_warps;
  int stage_groups;
  int blocks;  // that must fit a processor's registers
  int cycles;  // that a processor spends on one group, if memory keeps up
  // int8 and int4 have every tile. Each further one costs seconds of compiling.
  enum Formats { kOwn = 0, kFloats = 1, kStored = 2 };
  int formats = kOwn;

  constexpr int outputs() const { return output_strips * output_warps * kStripOutputs; }
  constexpr int rows() const { return row_strips * row_warps * kStripRows; }
  constexpr int workers() const { return output_warps * row_warps; }
  constexpr int threads() const { return (workers() + 1) * kWarp; }
  constexpr bool takes(WeightFormat format) const {
    if (!is_quantized(format)) return (formats & kFloats) != 0;
    return is_rounded(format) || (formats & kStored) != 0;
  }
  constexpr int groups(WeightFormat format) const {
    if (!is_quantized(format)) return stage_groups / 2;
    return is_rounded(format) ? stage_groups : round_up(stage_groups, kSuperGroups);
  }
  constexpr int stage_bytes(WeightFormat format) const {
    return outputs() / kStripOutputs * strip_bytes(format, groups(format)) +
           rows() / kStripRows * groups(format) * strip_block_bytes(activations_for(format));
  }
  // Of its sums, once they have left the registers. The padding spreads rows over the banks.
  constexpr int sum_stride() const { return outputs() + 4; }
};

inline constexpr std::array kLinearTiles = {
    LinearTile{1, 1, 2, 1, 16, 4, 30, LinearTile::kStored},                        // 32 x 8
    LinearTile{1, 1, 4, 1, 4, 4, 56, LinearTile::kFloats | LinearTile::kStored},   // 64 x 8
    LinearTile{1, 1, 2, 2, 8, 4, 45},                                              // 32 x 16
    LinearTile{1, 2, 4, 1, 4, 4, 70},                                              // 64 x 16
    LinearTile{1, 1, 2, 4, 8, 2, 70},                                              // 32 x 32
    LinearTile{1, 2, 4, 2, 4, 3, 100, LinearTile::kFloats | LinearTile::kStored},  // 64 x 32
    LinearTile{1, 2, 2, 4, 8, 2, 105},                                             // 32 x 64
    LinearTile{2, 2, 2, 4, 4, 2, 165, LinearTile::kStored},                        // 64 x 64
    LinearTile{2, 4, 4, 2, 4, 2, 290},                                             // 128 x 64
    LinearTile{4, 4, 2, 4, 4, 1, 560},                                             // 128 x 128
    LinearTile{2, 4, 2, 2, 4, 4, 160},                                             // 64 x 64
    LinearTile{2, 4, 4, 4, 4, 1, 570},                                             // 128 x 128
};

// The formats of quantized files share one kernel for each tile.
constexpr int kLinearKinds = kRoundedFormats + 1;
constexpr int linear_variant(int tile, WeightFormat format) {
  return kLinearKinds * tile + (is_rounded(format) ? static_cast<int>(format) : kRoundedFormats);
}

// A thread's share of attention's two products, whose columns are tokens and then dimensions.
struct AttentionTile {
  static constexpr int kScoreStride = kSpanTokens + kSumLanes;  // two queries share no bank

  int queries;
  int columns;
  int depth;  // chunks of f16 that are loaded at once
  int blocks;
};

inline constexpr std::array kAttentionTiles = {
    AttentionTile{2, 1, 16, 2},  // for the least delay
    AttentionTile{4, 1, 4, 3},   // for many streams
    AttentionTile{8, 2, 2, 2},   // for prompts
};

constexpr int attention_variant(int tile, CacheType type) {
  return kCacheTypes * tile + static_cast<int>(type);
}

}  // namespace tandem::cuda
