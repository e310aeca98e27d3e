#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "grammar/token_mask.h"

namespace tandem {

// Keeps the stop tokens out of the first `min_tokens` of an output. What it allows depends only on
// its arguments, so drafts and resumption change nothing.
class StopBan {
 public:
  StopBan(int min_tokens, int vocab_size);

  // For the token behind `outputs` others. If `mask` allows only stop tokens, as a complete
  // grammar's does, it stays as it is. The result is valid until the next call.
  TokenMask narrow(TokenMask mask, std::span<const TokenId> stop_tokens, int outputs);

 private:
  int min_tokens_;
  int vocab_size_;
  std::vector<std::uint32_t> words_;
};

}  // namespace tandem
