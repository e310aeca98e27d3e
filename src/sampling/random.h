#pragma once

#include <cstdint>

#include "base/token.h"
#include "ops/portable_math.h"

namespace tandem {

// Output `index` of the SplitMix64 generator with this seed.
constexpr std::uint64_t split_mix(std::uint64_t seed, std::uint64_t index = 0) {
  std::uint64_t x = seed + (index + 1) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// 64 random bits that depend on nothing else, so that a token can be drawn again on any machine.
constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint32_t choice,
                                    std::uint32_t position) {
  return split_mix(split_mix(seed) ^ split_mix(std::uint64_t{choice} << 32 | position));
}

// A token's own noise in one draw. Whichever token has the least exponential() / probability is
// drawn with just that probability (the Gumbel-max trick). So two similar distributions with the
// same noise mostly draw the same token, which is what lets a drafter guess a sampled one.
class TokenNoise {
 public:
  constexpr TokenNoise(std::uint64_t random, TokenId token)
      : uniform_(
            (static_cast<double>(static_cast<std::int64_t>(split_mix(random, token) >> 12)) + 0.5) *
            0x1p-52) {}

  // Above 0. Gumbel noise is minus its logarithm.
  double exponential() const { return -portable_log(1 - uniform_); }
  // Of that, and far cheaper.
  constexpr double lower_bound() const { return uniform_; }

 private:
  double uniform_;
};

}  // namespace tandem
