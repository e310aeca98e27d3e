#include "draft/drafter.h"

namespace tandem {

Proposal Draft::weigh(DrafterKind drafter, int bucket, float prior) const {
  Proposal proposal{drafter, bucket, prior, prior};
  if (shared_ != nullptr)
    proposal.acceptance = own_.corrected(proposal, shared_->corrected(proposal, prior));
  return proposal;
}

void Draft::learn(std::span<const TokenId> followed) {
  if (shared_ == nullptr) return;
  int parent = 0;
  for (const TokenId token : followed) {
    for (int index = parent + 1; index < tree_.size(); ++index) {
      if (tree_[index].parent != parent) continue;
      const bool right = tree_[index].token == token;
      for (const Proposal& proposal : tree_[index].proposals) {
        if (proposal.prior == 0) continue;
        own_.add(proposal, shared_->corrected(proposal, proposal.prior), right);
        shared_->add(proposal, proposal.prior, right);
      }
    }
    parent = tree_.child(parent, token);
    if (parent == DraftTree::kNone) return;
  }
}

}  // namespace tandem
