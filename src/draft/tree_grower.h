#pragma once

#include <vector>

#include "draft/draft_head.h"
#include "model/step.h"

namespace tandem {

// Grows all sequences' trees a depth at a time, for a drafter that needs a pass for each depth. It
// decides which nodes are worth a row in that pass.
class TreeGrower {
 public:
  static constexpr int kNoParent = -1;

  // A node of a tree whose children are guessed.
  struct Guesser {
    const Progress* sequence = nullptr;
    int node = 0;
    int parent = kNoParent;  // among guessers()
    // For the drafter to set: where its row is cached.
    std::span<const PageId> pages;
    StateId state = kNoState;

    DraftTree& tree() const { return sequence->draft->tree(); }
    TokenId token() const { return tree()[node].token; }
    // Of its token.
    int position() const {
      return static_cast<int>(sequence->tokens.size()) - 1 + tree()[node].depth;
    }
  };

  // What a row that guesses passes.
  struct PassCost {
    MatrixCost matrices;
    MatrixCost key;  // attention, for each key that it sees
    int layers = 1;

    double price(const DraftBudget& budget, int rows) const {
      return budget.price(matrices, rows) + layers * budget.layer;
    }
    double attention_price(const DraftBudget& budget, std::int64_t keys) const {
      return budget.price({keys * key.weights, keys * key.bytes}, 1);
    }
  };

  // `most_expanded` bounds the guessers below the roots, in one step.
  TreeGrower(DrafterKind kind, const PassCost& cost, int most_roots, int most_expanded);

  const PassCost& cost() const { return cost_; }
  // Makes candidates of the roots of those that want a draft.
  void begin(std::span<const Progress> sequences);
  // What a candidate's guesses are expected to gain, beyond the price of verifying them.
  double surplus(const Guesser& candidate, const DraftBudget& budget) const;
  // Leaves the candidates that pay for a pass together, which may be none.
  void keep_worthwhile(const DraftBudget& budget);
  // Takes `budget.guesses` for each candidate. The candidates become guessers, and their children
  // the next candidates.
  void add_guesses(std::span<Likely> guesses, const DraftBudget& budget);

  std::vector<Guesser>& candidates() { return candidates_; }
  std::span<const Guesser> guessers() const { return guessers_; }

 private:
  void add_children(int index, std::span<Likely> guesses, const DraftBudget& budget);

  DrafterKind kind_;
  PassCost cost_;
  std::size_t most_expanded_;
  AcceptanceForecast forecast_;
  int depth_ = 1;  // of the candidates' children
  std::size_t expanded_ = 0;
  std::vector<Guesser> guessers_;
  std::vector<Guesser> candidates_;
};

}  // namespace tandem
