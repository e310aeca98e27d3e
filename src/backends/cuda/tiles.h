#pragma once

// The shapes in which the two large kernels are compiled. None changes a bit.

#include <array>

#include "backends/cuda/launch.h"
#include "backends/cuda/layout.h"

namespace tandem::cuda {

constexpr bool is_quantized(WeightFormat format) {
  return activations_for(format) == ActivationFormat::kInt8;
}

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
  bool takes_floats = false;

  constexpr int outputs() const { return output_strips * output_warps * kStripOutputs; }
  constexpr int rows() const { return row_strips * row_warps * kStripRows; }
  constexpr int workers() const { return output_warps * row_warps; }
  constexpr int threads() const { return (workers() + 1) * kWarp; }
  constexpr bool takes(WeightFormat format) const { return takes_floats || is_quantized(format); }
  constexpr int groups(WeightFormat format) const {
    return is_quantized(format) ? stage_groups : stage_groups / 2;
  }
  constexpr int stage_bytes(WeightFormat format) const {
    return groups(format) * (outputs() / kStripOutputs * strip_block_bytes(format) +
                             rows() / kStripRows * strip_block_bytes(activations_for(format)));
  }
  // Of its sums, once they have left the registers. The padding spreads rows over the banks.
  constexpr int sum_stride() const { return outputs() + 4; }
};

inline constexpr std::array kLinearTiles = {
    LinearTile{1, 1, 2, 1, 16, 4, 30},        // 32 x 8
    LinearTile{1, 1, 4, 1, 4, 4, 56, true},   // 64 x 8
    LinearTile{1, 1, 2, 2, 8, 4, 45},         // 32 x 16
    LinearTile{1, 2, 4, 1, 4, 4, 70},         // 64 x 16
    LinearTile{1, 1, 2, 4, 8, 2, 70},         // 32 x 32
    LinearTile{1, 2, 4, 2, 4, 3, 100, true},  // 64 x 32
    LinearTile{1, 2, 2, 4, 8, 2, 105},        // 32 x 64
    LinearTile{2, 2, 2, 4, 4, 2, 165},        // 64 x 64
    LinearTile{2, 4, 4, 2, 4, 2, 290},        // 128 x 64
    LinearTile{4, 4, 2, 4, 4, 1, 560},        // 128 x 128
    LinearTile{2, 4, 2, 2, 4, 4, 160},        // 64 x 64
    LinearTile{2, 4, 4, 4, 4, 1, 570},        // 128 x 128
};

constexpr int linear_variant(int tile, WeightFormat format) {
  return 4 * tile + static_cast<int>(format);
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
  return 2 * tile + static_cast<int>(type);
}

}  // namespace tandem::cuda
