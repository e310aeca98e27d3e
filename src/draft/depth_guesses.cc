#include "draft/depth_guesses.h"

namespace tandem {

// The chain of best guesses goes first, so that branches cannot fill the tree before it ends. Then
// guesses go under every node that is likely enough, whoever drafted it.
void add_depth_guesses(const Progress& sequence, DrafterKind drafter,
                       std::span<const std::span<Likely>> by_depth, AcceptanceForecast& forecast,
                       const DraftBudget& budget) {
  Draft& draft = *sequence.draft;
  DraftTree& tree = draft.tree();
  const int depths = static_cast<int>(by_depth.size());
  std::array<int, DraftTree::kMostDepth + 1> chain{};
  for (int depth = 1; depth <= depths; ++depth) {
    const std::span<Likely> guesses = by_depth[depth - 1];
    draft.sampler().rerank(guesses, static_cast<int>(sequence.tokens.size()) - 1 + depth);
    const Proposal best = proposal_of(draft, drafter, depth, guesses.front());
    forecast.add(depth, best.acceptance);
    const int parent = chain[depth - 1];
    const bool goes_on = parent != DraftTree::kNone &&
                         tree[parent].chance >= budget.least_chance(tree) && best.prior > 0;
    chain[depth] = goes_on ? tree.add(parent, guesses.front().index, best) : DraftTree::kNone;
  }
  for (int depth = 1; depth <= depths; ++depth) {
    const auto guesses = by_depth[depth - 1].first(budget.width);
    for (int parent = 0, end = tree.size(); parent < end; ++parent) {
      if (tree[parent].depth != depth - 1) continue;
      const double least = budget.least_chance(tree);
      if (tree[parent].chance < least) continue;
      for (const Likely& guess : guesses.subspan(parent == chain[depth - 1] ? 1 : 0)) {
        const Proposal proposal = proposal_of(draft, drafter, depth, guess);
        const bool wanted =
            &guess == &guesses.front() || tree[parent].chance * proposal.acceptance >= least / 2;
        if (wanted && guess.probability > 0) tree.add(parent, guess.index, proposal);
      }
    }
  }
}

}  // namespace tandem
