#pragma once

// ops/scalar/quantize_head.h, spread over a warp.

#include "backends/cuda/kernels/exact_math.h"
#include "ops/int8_cache.h"

namespace tandem::cuda {

DEVICE float largest_in_warp(float x) {
  UNROLL for (int half = kWarp / 2; half > 0; half /= 2) x = fmaxf(x, shuffle_xor(x, half));
  return x;
}

// Each lane keeps to every 32nd dimension.
DEVICE void saturate_and_transform(float* x, int count, bool transforms) {
  const int size = int8_head_size(count);
  ROLLED for (int i = lane_index(); i < size; i += kWarp) {
    float value = i < count ? fmaxf(fminf(x[i], kLargestF16), -kLargestF16) : 0;
    UNROLL for (int distance = 1; distance < kWarp; distance *= 2) {
      if (!transforms) continue;
      const float other = shuffle_xor(value, distance);
      value = (i & distance) != 0 ? other - value : value + other;
    }
    x[i] = value;
  }
  ROLLED for (int distance = kWarp; transforms && distance < hadamard_size(size); distance *= 2) {
    ROLLED for (int i = lane_index(); i < size; i += kWarp) {
      if ((i & distance) != 0) continue;
      const float low = x[i];
      x[i] = low + x[i + distance];
      x[i + distance] = low - x[i + distance];
    }
  }
}

// Calls put(dimension, level), and returns the scale in bf16. `x` has room for the padding, and is
// overwritten; `put` may write the levels over it.
template <typename Put>
DEVICE std::uint16_t quantize_head(float* x, int count, HeadPart part, const Put& put) {
  const int size = int8_head_size(count);
  __syncwarp();
  saturate_and_transform(x, count, part != HeadPart::kValue);
  float extent = 0;
  float squares = 0;
  ROLLED for (int i = lane_index(); i < size; i += kWarp) {
    const float value = x[i];
    extent = fmaxf(extent, fabsf(value));
    if (part == HeadPart::kValue) continue;
    if (part == HeadPart::kQuery) extent = fmaxf(extent, fabsf(value + shuffle_xor(value, 1)));
    float sum = value * value;
    sum += shuffle_xor(sum, 8);
    sum += shuffle_xor(sum, 4);
    squares = fmaxf(squares, sum + shuffle_xor(sum, 1));
  }
  const float norm = part == HeadPart::kQuery ? kLargestQueryNorm : kLargestKeyNorm;
  const float least = largest_in_warp(fmaxf(sqrtf(squares) / norm, extent / kLargestLevel));
  const std::uint16_t scale = (__float_as_uint(fmaxf(least, kSmallestHeadScale)) + 0xffff) >> 16;
  const float inverse = 1 / widen_bf16(scale);
  ROLLED for (int i = lane_index(); i < size; i += kWarp) {
    const auto level = static_cast<std::uint8_t>(__float_as_uint(x[i] * inverse + kRoundingShift));
    __syncwarp();
    put(i, level);
  }
  return scale;
}

}  // namespace tandem::cuda
