#pragma once

// Turns floats into groups of activations.

#include "backends/cpu/simd/vector.h"
#include "ops/scalar/input_grid.h"

namespace tandem {

static inline void encode_group(const float* x, F32Inputs& out) {
  for (int i = 0; i < kGroup; i += kLanes) store(out.values + i, load(x + i));
}

static inline void encode_group(const float* x, Bf16Inputs& out) {
  for (int i = 0; i < kGroup; i += kLanes) {
    const Words bits = load_words(x + i);
    store_narrow(out.values + i, (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
  }
}

template <typename Inputs>
static void encode(const float* x, int groups, std::byte* out, std::size_t stride) {
  for (int group = 0; group < groups; ++group) {
    encode_group(x + group * kGroup, *reinterpret_cast<Inputs*>(out + group * stride));
  }
}

static inline Floats magnitude(Floats x) { return as_floats(as_words(x) & 0x7fffffff); }

static inline Floats swap_neighbours(Floats x) {
  using Pairs = std::uint64_t __attribute__((vector_size(sizeof(Floats))));
  return Floats(Pairs(x) << 32 | Pairs(x) >> 32);
}

static inline float rounding_error(const float* x, float inverse) {
  Floats sums[kSumVectors] = {};
  TANDEM_UNROLL
  for (int v = 0; v < kGroup / kLanes; ++v) {
    const Floats level = load(x + v * kLanes) * inverse;
    const Floats miss = level - ((level + kRoundingShift) - kRoundingShift);
    sums[v % kSumVectors] = fma(miss, miss, sums[v % kSumVectors]);
  }
  return total(sums);
}

static inline float extent_of(const float* x) {
  Floats singles{};
  Floats pairs{};
  TANDEM_UNROLL
  for (int i = 0; i < kGroup; i += kLanes) {
    const Floats values = load(x + i);
    singles = max(magnitude(values), singles);
    pairs = max(magnitude(values + swap_neighbours(values)), pairs);
  }
  return largest_lane(max(singles * kHeadroom, pairs));
}

static inline void write_levels(const float* x, float inverse, Int8Inputs& out) {
  // The first half's sum goes into the upper 16 bits, and the whole one's into the lower.
  Words sums{};
  TANDEM_UNROLL
  for (int i = 0; i < kGroup; i += kLanes) {
    const Ints values = round_to_ints(load(x + i) * inverse);
    store_narrow(out.values + i, values);
    sums += i < kGroup / 2 ? Words(values) + (Words(values) << 16) : Words(values);
  }
  const int both = sum_lanes(Ints(sums));
  const auto whole = static_cast<std::int16_t>(both);
  out.offset = -128 * whole;
  out.first_half_offset = -128 * ((both >> 16) + (whole < 0 ? 1 : 0));
  out.total = static_cast<float>(whole) * out.scale;
}

// Each stage runs over several groups, since one group's stages are a single long dependency.
static void encode_int8(const float* x, int groups, std::byte* out, std::size_t stride) {
  constexpr int kBatch = 16;
  for (; groups > 0; groups -= kBatch, x += kBatch * kGroup, out += kBatch * stride) {
    const int count = smaller(groups, kBatch);
    float extents[kBatch];
    for (int g = 0; g < count; ++g) extents[g] = extent_of(x + g * kGroup);
    float inverses[kBatch][kInputGrids];
    for (int g = 0; g < count; ++g) {
      for (int grid = 0; grid < kInputGrids; ++grid)
        inverses[g][grid] = grid_inverse(extents[g], grid);
    }
    float errors[kBatch][kInputGrids];
    for (int g = 0; g < count; ++g) {
      TANDEM_UNROLL
      for (int grid = 0; grid < kInputGrids; ++grid)
        errors[g][grid] = rounding_error(x + g * kGroup, inverses[g][grid]);
    }
    for (int g = 0; g < count; ++g) {
      auto& group = *reinterpret_cast<Int8Inputs*>(out + g * stride);
      const int grid = best_grid(errors[g]);
      group.scale = grid_scale(extents[g], grid);
      write_levels(x + g * kGroup, inverses[g][grid], group);
    }
  }
}

}  // namespace tandem
