#pragma once

// Loops that find the machine's limits.

#include "backends/cpu/simd/vector.h"
#include "ops/kernel_table.h"

namespace tandem {

static inline std::uint32_t read_memory(const std::byte* from, std::size_t bytes) {
  Words seen{};
  for (std::size_t line = 0; line < bytes; line += 64) {
    __builtin_prefetch(from + line + 4096, 0, 2);
    for (std::size_t at = 0; at < 64; at += sizeof(Words)) seen |= load_words(from + line + at);
  }
  return sum_lanes(Ints(seen & 1));
}

// Runs enough independent sums to fill the pipelines. They must not be seen to be equal.
template <typename Sum, int kProductsPerLane, typename Add>
static inline float probe(int rounds, const Add& add) {
  constexpr int kSums = 12;
  static_assert(kProbeProducts % (kSums * kLanes * kProductsPerLane) == 0);
  Sum sums[kSums] = {};
  Words w{};
  for (int i = 0; i < rounds * (kProbeProducts / (kSums * kLanes * kProductsPerLane)); ++i) {
    TANDEM_UNROLL
    for (Sum& sum : sums) {
      hide_value(w);
      sum = add(sum, w);
    }
  }
  float first_lanes = 0;
  TANDEM_UNROLL
  for (const Sum& sum : sums) first_lanes += static_cast<float>(sum[0]);
  return first_lanes;
}

static inline float probe_f32(int rounds) {
  return probe<Floats, 1>(rounds,
                          [](Floats sum, Words w) { return fma(as_floats(w), as_floats(w), sum); });
}

static inline float probe_bf16(int rounds) {
#ifdef __AVX512BF16__
  return probe<Floats, 2>(rounds, [](Floats sum, Words w) { return dot_bf16(sum, w, w); });
#else
  return probe_f32(rounds);
#endif
}

// The cheapest byte product: all that the instruction set offers. Without VNNI, x86 sums only
// in 16 bits.
static inline float probe_bytes(int rounds) {
  return probe<Ints, 4>(rounds, [](Ints sum, Words w) { return add_narrow(sum, w, w); });
}

}  // namespace tandem
