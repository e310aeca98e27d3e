#pragma once

// The small routines of ops/scalar/, spread over lanes. They give its bits only under nvcc's
// -fmad=false, -ftz=true, -prec-div=true and -prec-sqrt=true.

#include "backends/cuda/kernels/common.h"
#include "ops/scalar/float_bits.h"

namespace tandem::cuda {

DEVICE float exact_exp(float x) {
  constexpr float kTerms[] = {kExpSeries[0], kExpSeries[1], kExpSeries[2], kExpSeries[3],
                              kExpSeries[4], kExpSeries[5], kExpSeries[6]};
  const float bounded = fminf(x, kExpHighest);
  const float shifted = fmaf(bounded, kLog2E, kRoundingShift);
  const float n = shifted - kRoundingShift;
  const float r = fmaf(n, -kLn2Low, fmaf(n, -kLn2High, bounded));
  float series = kTerms[0];
  UNROLL for (int term = 1; term < 7; ++term) series = fmaf(series, r, kTerms[term]);
  const float power = __uint_as_float((__float_as_uint(shifted) + 127) << 23);
  return x >= kExpLowest ? series * power : 0;
}

// x * sigmoid(gate)
DEVICE float sigmoid_gated(float x, float gate) { return x / (1 + exact_exp(-gate)); }

// As KernelTable::scale.
DEVICE float scaled(float x, float factor, const float* weights = nullptr, int index = 0) {
  return weights != nullptr ? x * factor * weights[index] : x * factor + 0.0F;
}

DEVICE float widen_bf16(std::uint32_t bits) { return __uint_as_float(bits << 16); }
DEVICE float widen_upper_bf16(std::uint32_t pair) { return __uint_as_float(pair & 0xffff0000); }

DEVICE std::uint16_t narrow_bf16(float x) {
  // A GPU's NaN has every bit of its fraction set, and rounding would carry it into zero.
  const std::uint32_t bits = x == x ? __float_as_uint(x) : 0x7fc00000;  // NOLINT(misc-redundant-*)
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

// The hardware's conversion would overflow to infinity, and keep a NaN.
DEVICE std::uint16_t saturate_to_f16(float x) {
  return narrow_f16(fmaxf(fminf(x, kLargestF16), -kLargestF16));
}

// The rest is for whole warps, in which each half gets a result of its own.

// The specification's tree. Addition commutes, so every lane gets the total.
DEVICE float total_of_lanes(float sum) {
  UNROLL for (int half = kSumLanes / 2; half > 0; half /= 2) sum += shuffle_xor(sum, half);
  return sum;
}

// Goes on with this lane's chain, which is sum = step(sum, value) for every 16th value.
template <typename Step>
DEVICE float continue_lane(float sum, const float* x, int count, const Step& step) {
  constexpr int kAhead = 16;  // loads that are in flight while the chain works on those before
  constexpr int kRound = kAhead * kSumLanes;
  int next = thread_index() % kSumLanes;
  if (const int whole = count / kRound * kRound; whole > 0) {
    float values[kAhead];
    UNROLL for (int i = 0; i < kAhead; ++i) values[i] = x[next + i * kSumLanes];
    for (next += kRound; next < whole; next += kRound) {
      UNROLL for (int i = 0; i < kAhead; ++i) {
        sum = step(sum, values[i]);
        values[i] = x[next + i * kSumLanes];
      }
    }
    UNROLL for (const float value : values) sum = step(sum, value);
  }
  UNROLL_BY_8 for (; next < count; next += kSumLanes) sum = step(sum, x[next]);
  return sum;
}

DEVICE float add_squares(float sum, const float* x, int count) {
  return continue_lane(sum, x, count,
                       [](float old, float value) { return fmaf(value, value, old); });
}

DEVICE float add_values(float sum, const float* x, int count) {
  return continue_lane(sum, x, count, [](float old, float value) { return old + value; });
}

DEVICE float inverse_rms(float lane_squares, int count, float epsilon) {
  return 1 / sqrtf(total_of_lanes(lane_squares) / static_cast<float>(count) + epsilon);
}

// Values under an RMS norm, if there is one. A whole warp constructs it.
class Normalized {
 public:
  DEVICE Normalized(const float* x, int count, const NormWeights& norm)
      : x_(x),
        weights_(norm.weights),
        is_active_(norm.epsilon != 0),
        factor_(is_active_ ? inverse_rms(add_squares(0, x, count), count, norm.epsilon) : 1) {
    __syncwarp();  // its lanes may now overwrite the values
  }

  DEVICE float operator[](int i) const {
    return is_active_ ? scaled(x_[i], factor_, weights_, i) : x_[i];
  }

 private:
  const float* x_;
  const float* weights_;
  bool is_active_;
  float factor_;
};

// The first index of the largest value.
struct Largest {
  float value = -kInfinity;
  int index = 0;

  // In any order.
  DEVICE void consider(float other, int other_index) {
    if (other > value || (other == value && other_index < index)) *this = {other, other_index};
  }

  // NaN is never taken, so every lane ends with the same.
  DEVICE void join_warp() {
    UNROLL for (int half = kWarp / 2; half > 0; half /= 2) {
      const float other = shuffle_xor(value, half);
      consider(other, shuffle_xor(index, half));
    }
  }
};

}  // namespace tandem::cuda
