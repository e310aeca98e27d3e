#pragma once

// Rounds or quantizes groups of activations.

#include "backends/cuda/kernels/exact_math.h"
#include "ops/scalar/input_grid.h"

namespace tandem::cuda {

using QuadValues = float[kQuadValues];

DEVICE float rounding_error(const QuadValues& x, float inverse) {
  float sums[4] = {};
  UNROLL for (int i = 0; i < kQuadValues; ++i) {
    const float level = x[i] * inverse;
    const float miss = level - ((level + kRoundingShift) - kRoundingShift);
    sums[i % 4] = fmaf(miss, miss, sums[i % 4]);
  }
  UNROLL for (int i = 0; i < 2; ++i) {
    sums[i] += sums[i + 2];
    sums[i] += shuffle_xor(sums[i], 2);
    sums[i] += shuffle_xor(sums[i], 1);
  }
  return sums[0] + sums[1];
}

struct QuantizedQuad {
  Run<std::uint32_t, 2> words;
  float scale;
};

// For a whole warp.
DEVICE QuantizedQuad quantize_quad(const QuadValues& x) {
  constexpr float kLevels[] = {kExtentLevels[0], kExtentLevels[1], kExtentLevels[2],
                               kExtentLevels[3]};
  constexpr float kSteps[] = {1 / 128.F, 1 / kLevels[1], 1 / kLevels[2], 1 / kLevels[3]};
  float extent = 0;
  UNROLL for (int i = 0; i < kQuadValues; ++i) {
    extent = fmaxf(extent, fmaxf(fabsf(x[i]) * kHeadroom, fabsf(x[i] + x[i ^ 1])));
  }
  extent = fmaxf(extent, shuffle_xor(extent, 1));
  extent = fmaxf(extent, shuffle_xor(extent, 2));
  const float reciprocal = extent > kSmallestGroup ? 1 / extent : 0;

  std::uint32_t best = 0;
  float inverse = 0;
  QuantizedQuad quad{};
  UNROLL for (int grid = 0; grid < kInputGrids; ++grid) {
    const float tried = kLevels[grid] * reciprocal;
    const float error = rounding_error(x, tried) * (kSteps[grid] * kSteps[grid]);
    const std::uint32_t rank = __float_as_uint(error) & ~3U;
    if (grid > 0 && rank >= best) continue;
    best = rank;
    inverse = tried;
    quad.scale = extent * kSteps[grid];
  }
  UNROLL for (int i = 0; i < kQuadValues; ++i) {
    const std::uint32_t level = __float_as_uint(x[i] * inverse + kRoundingShift) & 0xff;
    quad.words.at[i / 4] |= level << (i % 4 * 8);
  }
  return quad;
}

struct GroupPlace {
  int row;
  int group;
};

DEVICE void store_floats(const Inputs& out, const GroupPlace& place, const QuadValues& x) {
  std::byte* block = out.block(place.row, place.group);
  const int row = place.row % kStripRows;
  UNROLL for (int i = 0; i < kQuadValues; ++i) {
    const int at = quad_element(thread_index() % 4, i);
    if (out.format == ActivationFormat::kF32) {
      reinterpret_cast<InputBlock<ActivationFormat::kF32>*>(block)->values[at / 4][row][at % 4] =
          x[i];
    } else {
      reinterpret_cast<InputBlock<ActivationFormat::kBf16>*>(block)->values[at / 8][row][at % 8] =
          narrow_bf16(x[i]);
    }
  }
}

// For a whole block. Item `first` and those up to `end` each go to locate(item), and hold
// value(that place, element).
template <typename Locate, typename Value>
DEVICE void encode_groups(const Inputs& out, int first, int end, const Locate& locate,
                          const Value& value) {
  const int lane = thread_index() % 4;
  ROLLED for (int base = first + warp_index() * 8; base < end; base += block_threads() / 4) {
    const int item = base + lane_index() / 4;
    const GroupPlace place = locate(min(item, end - 1));
    QuadValues x;
    UNROLL for (int i = 0; i < kQuadValues; ++i) x[i] = value(place, quad_element(lane, i));
    if (out.format != ActivationFormat::kInt8) {
      if (item < end) store_floats(out, place, x);
      continue;
    }
    const QuantizedQuad quad = quantize_quad(x);
    if (item >= end) continue;
    auto& block =
        *reinterpret_cast<InputBlock<ActivationFormat::kInt8>*>(out.block(place.row, place.group));
    store_run(block.words[place.row % kStripRows][lane], quad.words);
    if (lane == 0) block.scales[place.row % kStripRows] = quad.scale;
  }
}

}  // namespace tandem::cuda
