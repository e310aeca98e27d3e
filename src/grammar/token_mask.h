#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "base/token.h"

namespace tandem {

// A bit for each token that may come next. Without any words, all may.
struct TokenMask {
  static constexpr int kWordTokens = 32;

  std::span<const std::uint32_t> words;

  bool allows(TokenId token) const {
    return words.empty() || (words[token / kWordTokens] >> token % kWordTokens & 1) != 0;
  }

  // Sets the value of each token that may not.
  void overwrite(std::span<float> values, float value) const {
    for (std::size_t first = 0; const std::uint32_t word : words) {
      const auto part =
          values.subspan(first, std::min<std::size_t>(kWordTokens, values.size() - first));
      first += kWordTokens;
      if (word == 0) {
        std::ranges::fill(part, value);
        continue;
      }
      for (std::uint32_t banned = ~word; std::countr_zero(banned) < std::ssize(part);
           banned &= banned - 1) {
        part[std::countr_zero(banned)] = value;
      }
    }
  }
};

}  // namespace tandem
