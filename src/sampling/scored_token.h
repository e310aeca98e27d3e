#pragma once

#include <vector>

#include "base/token.h"

namespace tandem {

struct TokenLogprob {
  TokenId token = 0;
  float logprob = 0;

  bool operator==(const TokenLogprob&) const = default;
};

// A token and, if they were asked for, its logprob and the likeliest tokens at its position.
struct ScoredToken {
  TokenId token = 0;
  float logprob = 0;
  std::vector<TokenLogprob> top;  // likeliest first

  bool operator==(const ScoredToken&) const = default;
};

}  // namespace tandem
