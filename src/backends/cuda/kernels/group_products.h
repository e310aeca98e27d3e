#pragma once

// Adds one group to a product's sums. A sum's chain of FMAs stays in one thread, in the
// specification's order.

#include "backends/cuda/kernels/level_blocks.h"

namespace tandem::cuda {

template <WeightFormat kFormat>
using InputBlockFor = InputBlock<activations_for(kFormat)>;

// One output of one row.

DEVICE float add_group(float sum, const WeightBlock<WeightFormat::kF32>& weights, int output,
                       const InputBlock<ActivationFormat::kF32>& inputs, int row) {
  UNROLL for (int part = 0; part < kGroup / 4; ++part) {
    const auto w = load_run<4>(weights.values[part][output]);
    const auto x = load_run<4>(inputs.values[part][row]);
    UNROLL for (int i = 0; i < 4; ++i) sum = fmaf(w.at[i], x.at[i], sum);
  }
  return sum;
}

DEVICE float add_group(float sum, const WeightBlock<WeightFormat::kBf16>& weights, int output,
                       const InputBlock<ActivationFormat::kBf16>& inputs, int row) {
  UNROLL for (int part = 0; part < kGroup / 8; ++part) {
    const auto w =
        load_run<4>(reinterpret_cast<const std::uint32_t*>(weights.values[part][output]));
    const auto x = load_run<4>(reinterpret_cast<const std::uint32_t*>(inputs.values[part][row]));
    UNROLL for (int pair = 0; pair < 4; ++pair) {
      sum = fmaf(widen_upper_bf16(w.at[pair]), widen_upper_bf16(x.at[pair]), sum);
      sum = fmaf(widen_bf16(w.at[pair]), widen_bf16(x.at[pair]), sum);
    }
  }
  return sum;
}

DEVICE float add_group(float sum, const WeightBlock<WeightFormat::kInt8>& weights, int output,
                       const InputBlock<ActivationFormat::kInt8>& inputs, int row) {
  int dot = 0;
  UNROLL for (int lane = 0; lane < 4; ++lane) {
    const std::uint32_t* w = weights.words[output % 8][lane] + output / 8;
    const auto x = load_run<2>(inputs.words[row][lane]);
    dot = add_byte_products(w[2], x.at[1], add_byte_products(w[0], x.at[0], dot));
  }
  const float scale = widen_bf16(weights.scales[output % 8][output / 8]) * inputs.scales[row];
  return fmaf(static_cast<float>(dot), scale, sum);
}

// A warp's sums. In each pair of strips, lane 4q + t has what an mma leaves there: outputs q and
// q + 8, each of rows 2t and 2t + 1.
template <int kOutputStrips, int kRowStrips>
struct WarpSums {
  float at[kRowStrips][kOutputStrips][4] = {};

  DEVICE static int output(int strip, int i) {
    return strip * kStripOutputs + lane_index() / 4 + i / 2 * 8;
  }
  DEVICE static int row(int strip, int i) {
    return strip * kStripRows + lane_index() % 4 * 2 + i % 2;
  }

  // Calls body(sum, row, output).
  template <typename Body>
  DEVICE void for_each(const Body& body) {
    UNROLL for (int r = 0; r < kRowStrips; ++r) {
      UNROLL for (int o = 0; o < kOutputStrips; ++o) {
        UNROLL for (int i = 0; i < 4; ++i) body(at[r][o][i], row(r, i), output(o, i));
      }
    }
  }

  // Strips of weights and of inputs each have `kGroups`, and follow each other.
  template <WeightFormat kFormat, int kGroups>
  DEVICE void add(const std::byte* weights, const InputBlockFor<kFormat>* inputs, int group) {
    if constexpr (is_quantized(kFormat)) {
      add_levels<kFormat, kGroups>(weights, inputs, group);
    } else {
      const auto* blocks = reinterpret_cast<const WeightBlock<kFormat>*>(weights);
      UNROLL for (int r = 0; r < kRowStrips; ++r) {
        UNROLL for (int o = 0; o < kOutputStrips; ++o) {
          UNROLL for (int i = 0; i < 4; ++i) {
            at[r][o][i] = add_group(at[r][o][i], blocks[o * kGroups + group], output(0, i),
                                    inputs[r * kGroups + group], row(0, i));
          }
        }
      }
    }
  }

 private:
  // The integer sums of one part of a group, divided by 2 to the power of `kValueShift`. An mma
  // that starts from a large float's bits leaves that float plus its sum, so a subtraction converts
  // it.
  template <int kParts, int kValueShift>
  DEVICE static Run<float, 4> dots(const Registers& w, const Run<std::uint32_t, 2>& x, int part) {
    constexpr float kStart = kRoundingShift / (1 << kValueShift);
    const std::uint32_t own[] = {kParts == 1 || part == 0 ? x.at[0] : 0,
                                 kParts == 1 || part == 1 ? x.at[1] : 0};
    int sums[4];
    multiply_bytes(sums, w.at, own, static_cast<int>(__float_as_uint(kStart)));
    Run<float, 4> out;
    UNROLL for (int i = 0; i < 4; ++i) out.at[i] = __uint_as_float(sums[i]) - kStart;
    return out;
  }

  template <WeightFormat kFormat, int kGroups>
  DEVICE void add_levels(const std::byte* weights, const InputBlockFor<kFormat>* inputs,
                         int group) {
    constexpr LevelLayout kLayout = level_layout(kFormat);
    constexpr int kParts = kLayout.parts, kStripBytes = strip_bytes(kFormat, kGroups);
    const int lane = lane_index();
    Run<std::uint32_t, 2> x[kRowStrips];
    Run<float, 2> x_scales[kRowStrips];
    float totals[kRowStrips][kParts][2];
    UNROLL for (int r = 0; r < kRowStrips; ++r) {
      x[r] = load_run<2>(&inputs[r * kGroups + group].words[0][0][0] + 2 * lane);
      x_scales[r] = load_run<2>(inputs[r * kGroups + group].scales + lane % 4 * 2);
      UNROLL for (int part = 0; part < (kLayout.has_offsets() ? kParts : 0); ++part) {
        constexpr std::uint32_t kOnes = 0x01010101;
        const auto sums = dots<kParts, 0>({{kOnes, kOnes, kOnes, kOnes}}, x[r], part);
        UNROLL for (int i = 0; i < 2; ++i) totals[r][part][i] = sums.at[i] * x_scales[r].at[i];
      }
    }
    UNROLL for (int o = 0; o < kOutputStrips; ++o) {
      const std::byte* strip = weights + o * kStripBytes;
      const Registers w = load_values<kFormat>(strip + kLayout.block_at(group) * kStripOutputs);
      UNROLL for (int part = 0; part < kParts; ++part) {
        const PartFactors factors = load_part_factors<kFormat>(strip, group, part);
        UNROLL for (int r = 0; r < kRowStrips; ++r) {
          const auto products = dots<kParts, value_shift(kLayout)>(w, x[r], part);
          UNROLL for (int i = 0; i < 4; ++i) {
            float& sum = at[r][o][i];
            sum = fmaf(products.at[i], factors.scales.at[i / 2] * x_scales[r].at[i % 2], sum);
            if constexpr (kLayout.has_offsets())
              sum = fmaf(factors.offsets.at[i / 2], totals[r][part][i % 2], sum);
          }
        }
      }
    }
  }
};

}  // namespace tandem::cuda
