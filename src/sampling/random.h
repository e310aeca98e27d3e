#pragma once

#include <cstdint>

namespace tandem {

// 64 random bits that depend on nothing else, so that a token can be drawn again on any machine.
constexpr std::uint64_t random_bits(std::uint64_t seed, std::uint32_t choice,
                                    std::uint32_t position) {
  // SplitMix64's output function.
  const auto mix = [](std::uint64_t x) {
    x += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  };
  return mix(mix(seed) ^ mix(std::uint64_t{choice} << 32 | position));
}

}  // namespace tandem
