#include "sampling/stop_ban.h"

#include <algorithm>

#include "base/numbers.h"

namespace tandem {

StopBan::StopBan(int min_tokens, int vocab_size)
    : min_tokens_(min_tokens),
      vocab_size_(vocab_size),
      words_(min_tokens > 0 ? divide_up(vocab_size, TokenMask::kWordTokens) : 0) {}

TokenMask StopBan::narrow(TokenMask mask, std::span<const TokenId> stop_tokens, int outputs) {
  constexpr int kWordTokens = TokenMask::kWordTokens;
  if (outputs >= min_tokens_) return mask;
  if (mask.words.empty()) {
    std::ranges::fill(words_, ~0U);
  } else {
    std::ranges::copy(mask.words, words_.begin());
  }
  if (const int used = vocab_size_ % kWordTokens; used > 0) words_.back() &= (1U << used) - 1;
  for (const TokenId token : stop_tokens) {
    if (token >= 0 && token < vocab_size_)
      words_[token / kWordTokens] &= ~(1U << token % kWordTokens);
  }
  const bool allows_any = std::ranges::any_of(words_, [](std::uint32_t word) { return word != 0; });
  return allows_any ? TokenMask{words_} : mask;
}

}  // namespace tandem
