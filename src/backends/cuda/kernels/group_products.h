#pragma once

// Adds one group to a product's sums. A sum's chain of FMAs stays in one thread, in the
// specification's order.

#include "backends/cuda/kernels/exact_math.h"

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

  // A strip's block lies `kStride` blocks behind that of the strip before.
  template <int kStride, WeightFormat kFormat>
  DEVICE void add(const WeightBlock<kFormat>* weights, const InputBlockFor<kFormat>* inputs) {
    if constexpr (activations_for(kFormat) == ActivationFormat::kInt8) {
      add_quantized<kStride>(weights, inputs);
    } else {
      UNROLL for (int r = 0; r < kRowStrips; ++r) {
        UNROLL for (int o = 0; o < kOutputStrips; ++o) {
          UNROLL for (int i = 0; i < 4; ++i) {
            at[r][o][i] = add_group(at[r][o][i], weights[o * kStride], output(0, i),
                                    inputs[r * kStride], row(0, i));
          }
        }
      }
    }
  }

 private:
  DEVICE static Run<std::uint32_t, 4> levels(const WeightBlock<WeightFormat::kInt8>& block) {
    return load_run<4>(&block.words[0][0][0] + 4 * lane_index());
  }

  // In the upper halves of bytes, where they count 16-fold.
  DEVICE static Run<std::uint32_t, 4> levels(const WeightBlock<WeightFormat::kInt4>& block) {
    constexpr std::uint32_t kUpper = 0xf0f0f0f0;
    const auto words = load_run<2>(&block.words[0][0][0] + 2 * lane_index());
    return {{words.at[0] << 4 & kUpper, words.at[1] << 4 & kUpper, words.at[0] & kUpper,
             words.at[1] & kUpper}};
  }

  template <int kStride, WeightFormat kFormat>
  DEVICE void add_quantized(const WeightBlock<kFormat>* weights,
                            const InputBlockFor<kFormat>* inputs) {
    // An mma that starts from this float's bits leaves that float plus the integer sum, so a
    // subtraction converts it. For nibbles, the smaller exponent takes back their factor.
    constexpr float kShift = kFormat == WeightFormat::kInt8 ? kRoundingShift : kRoundingShift / 16;
    const int lane = lane_index();
    Run<std::uint32_t, 2> x[kRowStrips];
    Run<float, 2> x_scales[kRowStrips];
    UNROLL for (int r = 0; r < kRowStrips; ++r) {
      x[r] = load_run<2>(&inputs[r * kStride].words[0][0][0] + 2 * lane);
      x_scales[r] = load_run<2>(inputs[r * kStride].scales + lane % 4 * 2);
    }
    UNROLL for (int o = 0; o < kOutputStrips; ++o) {
      const Run<std::uint32_t, 4> w = levels(weights[o * kStride]);
      const std::uint32_t pair =
          *reinterpret_cast<const std::uint32_t*>(weights[o * kStride].scales[lane / 4]);
      const float w_scales[] = {widen_bf16(pair), widen_upper_bf16(pair)};
      UNROLL for (int r = 0; r < kRowStrips; ++r) {
        int dots[4];
        multiply_bytes(dots, w.at, x[r].at, static_cast<int>(__float_as_uint(kShift)));
        UNROLL for (int i = 0; i < 4; ++i) {
          at[r][o][i] = fmaf(__uint_as_float(dots[i]) - kShift,
                             w_scales[i / 2] * x_scales[r].at[i % 2], at[r][o][i]);
        }
      }
    }
  }
};

}  // namespace tandem::cuda
