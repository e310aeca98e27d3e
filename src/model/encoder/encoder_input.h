#pragma once

#include <vector>

#include "base/token.h"

namespace tandem {

// One text or pair, with the tokens around it.
struct EncoderInput {
  std::vector<TokenId> tokens;
  std::vector<TokenId> types;  // of each token; all 0 if empty
  int unpooled = 0;            // its first tokens that pooling leaves out, which are never all
};

}  // namespace tandem
