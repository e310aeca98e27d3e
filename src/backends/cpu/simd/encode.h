#pragma once

// Turns floats into groups of activations.

#include <utility>

#include "backends/cpu/simd/products.h"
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

// Of the runs of 2 * kHalf lanes in `a` and then `b`, the half that starts at kFirst.
template <int kHalf, int kFirst, int... kLane>
[[gnu::always_inline]] static inline Floats halves(Floats a, Floats b,
                                                   std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, (kLane / kHalf * 2 * kHalf + kFirst + kLane % kHalf)...);
}

// Folds each of kCount vectors into one lane, upper half onto lower as the scalar kernels do. They
// share their shuffles, so that 16 of them cost little more than three would alone.
template <int kCount, int kRuns = kLanes, typename Join>
[[gnu::always_inline]] static inline Floats fold_each(const Floats* vectors, const Join& join) {
  if constexpr (kRuns == 1) {
    return vectors[0];
  } else {
    constexpr int kHalf = kLanes / kRuns;
    constexpr auto kAll = std::make_integer_sequence<int, kLanes>();
    const Floats a = fold_each<kCount, kRuns / 2>(vectors, join);
    Floats b = a;
    if constexpr (kRuns <= kCount) b = fold_each<kCount, kRuns / 2>(vectors + kRuns / 2, join);
    return join(halves<kHalf, 0>(a, b, kAll), halves<kHalf, kHalf>(a, b, kAll));
  }
}

// These three give a group's lanes, which have yet to be folded.

static inline Floats extent_of(const float* x) {
  Floats singles{};
  Floats pairs{};
  TANDEM_UNROLL
  for (int i = 0; i < kGroup; i += kLanes) {
    const Floats values = load(x + i);
    singles = max(magnitude(values), singles);
    pairs = max(magnitude(values + swap_neighbours(values)), pairs);
  }
  return max(singles * kHeadroom, pairs);
}

static inline Floats rounding_error(const float* x, float inverse) {
  Floats sums[kSumVectors] = {};
  TANDEM_UNROLL
  for (int v = 0; v < kGroup / kLanes; ++v) {
    const Floats miss = less_nearest_integer(load(x + v * kLanes) * inverse);
    sums[v % kSumVectors] = fma(miss, miss, sums[v % kSumVectors]);
  }
  for (int half = kSumVectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
  }
  return sums[0];
}

// The first half's sum goes into the upper 16 bits, and the whole one's into the lower.
static inline Words write_levels(const float* x, float inverse, Int8Inputs& out) {
  Words sums{};
  TANDEM_UNROLL
  for (int i = 0; i < kGroup; i += kLanes) {
    const Ints values = round_to_ints(load(x + i) * inverse);
    store_narrow(out.values + i, values);
    sums += i < kGroup / 2 ? Words(values) + (Words(values) << 16) : Words(values);
  }
  return sums;
}

// What is one number for a group has a lane for each group here.
template <int kCount>
static void encode_batch(const float* x, std::byte* out, std::size_t stride) {
  Floats lanes[kCount];
  for (int g = 0; g < kCount; ++g) lanes[g] = extent_of(x + g * kGroup);
  const Floats extents = fold_each<kCount>(lanes, [](Floats a, Floats b) { return max(a, b); });
  const Floats reciprocals = extents > kSmallestGroup ? 1 / extents : Floats{};

  // As in best_grid().
  Words best = ~Words{};
  Floats inverses{};
  Floats scales{};
  for (int grid = 0; grid < kInputGrids; ++grid) {
    Floats tried = kExtentLevels[grid] * reciprocals;
    keep_in_memory(tried);
    for (int g = 0; g < kCount; ++g) lanes[g] = rounding_error(x + g * kGroup, tried[g]);
    const Floats errors = fold_each<kCount>(lanes, [](Floats a, Floats b) { return a + b; });
    const float step = grid_scale(1, grid);
    const Words rank = (as_words(errors * (step * step)) & ~3U) | static_cast<std::uint32_t>(grid);
    inverses = rank <= best ? tried : inverses;
    scales = rank <= best ? extents * step : scales;
    best = rank <= best ? rank : best;
  }

  const auto group = [&](int g) -> Int8Inputs& {
    return *reinterpret_cast<Int8Inputs*>(out + g * stride);
  };
  keep_in_memory(inverses);
  for (int g = 0; g < kCount; ++g)
    lanes[g] = as_floats(write_levels(x + g * kGroup, inverses[g], group(g)));
  const Words both = as_words(fold_each<kCount>(
      lanes, [](Floats a, Floats b) { return as_floats(as_words(a) + as_words(b)); }));
  const Ints wholes = Ints(both << 16) >> 16;
  Ints offsets = wholes * -128;
  Ints first_half_offsets = (Ints(both - Words(wholes)) >> 16) * -128;
  Floats totals = to_floats(wholes) * scales;
  keep_in_memory(scales);
  keep_in_memory(offsets);
  keep_in_memory(first_half_offsets);
  keep_in_memory(totals);
  for (int g = 0; g < kCount; ++g) {
    group(g).scale = scales[g];
    group(g).offset = offsets[g];
    group(g).first_half_offset = first_half_offsets[g];
    group(g).total = totals[g];
  }
}

template <int kCount = kLanes>
static void encode_int8(const float* x, int groups, std::byte* out, std::size_t stride) {
  for (; groups >= kCount; groups -= kCount, x += kCount * kGroup, out += kCount * stride)
    encode_batch<kCount>(x, out, stride);
  if constexpr (kCount > 1) encode_int8<kCount / 2>(x, groups, out, stride);
}

}  // namespace tandem
