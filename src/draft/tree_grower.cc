#include "draft/tree_grower.h"

#include <algorithm>
#include <tuple>

namespace tandem {

TreeGrower::TreeGrower(DrafterKind kind, const PassCost& cost, int most_roots, int most_expanded)
    : kind_(kind), cost_(cost), most_expanded_(most_expanded) {
  guessers_.reserve(most_roots + most_expanded);
  candidates_.reserve(std::max(most_roots, most_expanded) * DraftHead::kMostWidth);
}

void TreeGrower::begin(std::span<const Progress> sequences) {
  depth_ = 1;
  expanded_ = 0;
  guessers_.clear();
  candidates_.clear();
  for (const Progress& sequence : sequences) {
    if (sequence.wants_draft) candidates_.push_back({&sequence});
  }
}

double TreeGrower::surplus(const Guesser& candidate, const DraftBudget& budget) const {
  const DraftTree& tree = candidate.tree();
  if (depth_ > budget.depth(tree)) return 0;
  const double expected = budget.fixed_tokens > 0
                              ? 1
                              : forecast_.at(depth_) * (1 - tree.best_acceptance(candidate.node));
  return tree[candidate.node].chance * expected - budget.least_chance(tree) -
         cost_.attention_price(budget, std::ssize(candidate.sequence->tokens));
}

void TreeGrower::keep_worthwhile(const DraftBudget& budget) {
  if (candidates_.empty()) return;
  std::erase_if(candidates_, [&](const Guesser& each) { return surplus(each, budget) <= 0; });
  if (const std::size_t room = most_expanded_ - expanded_;
      depth_ > 1 && candidates_.size() > room) {
    std::ranges::sort(candidates_, {}, [](const Guesser& each) {
      return std::tuple(-each.tree()[each.node].chance, each.parent, each.node);
    });
    candidates_.resize(room);
  }
  double total = 0;
  for (const Guesser& each : candidates_) total += surplus(each, budget);
  if (total > cost_.price(budget, static_cast<int>(candidates_.size()))) return;
  candidates_.clear();
  forecast_.pass_over(depth_);
}

void TreeGrower::add_guesses(std::span<Likely> guesses, const DraftBudget& budget) {
  const int first = static_cast<int>(guessers_.size());
  const int count = static_cast<int>(candidates_.size());
  if (depth_ > 1) expanded_ += count;
  guessers_.insert(guessers_.end(), candidates_.begin(), candidates_.end());
  candidates_.clear();
  for (int i = 0; i < count; ++i) {
    add_children(first + i, guesses.subspan(i * budget.guesses, budget.guesses), budget);
  }
  ++depth_;
}

void TreeGrower::add_children(int index, std::span<Likely> guesses, const DraftBudget& budget) {
  const Guesser& guesser = guessers_[index];
  Draft& draft = *guesser.sequence->draft;
  DraftTree& tree = draft.tree();
  draft.sampler().rerank(guesses, guesser.position() + 1);
  for (const Likely& guess : guesses.first(budget.width)) {
    const Proposal proposal = proposal_of(draft, kind_, depth_, guess);
    const bool best = &guess == &guesses.front();
    if (best) forecast_.add(depth_, proposal.acceptance);
    const double chance = tree[guesser.node].chance * proposal.acceptance;
    if (guess.probability == 0 || (!best && chance < budget.least_chance(tree) / 2)) continue;
    const int child = tree.add(guesser.node, guess.index, proposal);
    if (child != DraftTree::kNone) candidates_.push_back({guesser.sequence, child, index});
  }
}

}  // namespace tandem
