#pragma once

#include "base/token.h"

namespace tandem {

// What the host needs of a row of logits: all of it, or only its best token.
struct LogitRow {
  static constexpr TokenId kBroken = -1;  // the row holds NaN or infinity

  bool whole = true;
  TokenId best = kBroken;  // the first of the largest; set unless the row is whole
};

}  // namespace tandem
