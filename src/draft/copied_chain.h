#pragma once

#include "draft/drafter.h"

namespace tandem {

// A place in some text where the sequence's last tokens occur too.
struct TextMatch {
  int length = 0;
  std::span<const TokenId> following;  // not empty
  bool dissents = false;               // a longer match goes on otherwise
  bool repeats = false;                // `following` runs into the sequence's own end
};

// Drafts what follows the match. The first token is always added: whether it was right is learned
// for free.
void add_copied_chain(Draft& draft, DrafterKind drafter, const TextMatch& match,
                      const DraftBudget& budget);

}  // namespace tandem
