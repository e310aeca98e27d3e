#include "draft/drafter.h"

namespace tandem {

Opinion Draft::weigh(DrafterKind drafter, int bucket, float prior) const {
  Opinion opinion{drafter, bucket, prior, prior};
  if (shared_ != nullptr)
    opinion.odds = own_.corrected(opinion, shared_->corrected(opinion, prior));
  return opinion;
}

void Draft::learn(std::span<const TokenId> followed) {
  if (shared_ == nullptr) return;
  int parent = 0;
  for (const TokenId token : followed) {
    for (int index = parent + 1; index < tree_.size(); ++index) {
      if (tree_[index].parent != parent) continue;
      const bool right = tree_[index].token == token;
      for (const Opinion& opinion : tree_[index].opinions) {
        if (opinion.prior == 0) continue;
        own_.add(opinion, shared_->corrected(opinion, opinion.prior), right);
        shared_->add(opinion, opinion.prior, right);
      }
    }
    parent = tree_.child(parent, token);
    if (parent == DraftTree::kNone) return;
  }
}

}  // namespace tandem
