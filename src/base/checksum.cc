#include "base/checksum.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace tandem {
namespace {

// One to one in either argument.
std::uint64_t mix_word(std::uint64_t state, std::uint64_t word) {
  const std::uint64_t product = (state ^ word) * 0x9e3779b97f4a7c15;
  return product ^ product >> 29;
}

}  // namespace

std::uint64_t checksum_of(std::span<const std::byte> bytes) {
  constexpr std::size_t kPrefetchBytes = 2048;
  using Line = std::array<std::uint64_t, 8>;
  Line lanes{1, 2, 3, 4, 5, 6, 7, 8};
  const auto add = [&](const std::byte* from) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      std::uint64_t word = 0;
      std::memcpy(&word, from + i * sizeof word, sizeof word);
      lanes[i] = mix_word(lanes[i], word);
    }
  };
  std::size_t at = 0;
  for (; at + sizeof(Line) <= bytes.size(); at += sizeof(Line)) {
    __builtin_prefetch(&bytes[std::min(at + kPrefetchBytes, bytes.size() - 1)]);
    add(&bytes[at]);
  }
  std::array<std::byte, sizeof(Line)> rest{};
  std::ranges::copy(bytes.subspan(at), rest.begin());
  add(rest.data());
  std::uint64_t sum = bytes.size();
  for (const std::uint64_t lane : lanes) sum = mix_word(sum, lane);
  return sum;
}

}  // namespace tandem
