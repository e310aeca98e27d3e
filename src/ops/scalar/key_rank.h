#pragma once

// The order in which an indexer prefers keys.

#include <cstdint>

namespace tandem {

// Larger for a higher score, and then for an earlier group. It is never 0.
constexpr std::uint64_t rank_of_group(std::uint32_t score_bits, int group) {
  // Zero's sign is no difference, and all NaNs are the lowest.
  const std::uint32_t size = score_bits & 0x7fffffff;
  const std::uint32_t order = size > 0x7f800000    ? 0
                              : size == score_bits ? 0x80000000 + size
                                                   : 0x80000000 - size;
  return std::uint64_t{order} << 32 | ~static_cast<std::uint32_t>(group);
}

constexpr int group_of_rank(std::uint64_t rank) {
  return static_cast<int>(~static_cast<std::uint32_t>(rank));
}

}  // namespace tandem
