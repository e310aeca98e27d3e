#pragma once

#include <cmath>
#include <memory>
#include <span>

#include "draft/acceptance.h"
#include "draft/tree.h"
#include "kernels/tensor.h"
#include "model/layer_cost.h"

namespace tandem {

// What a drafter keeps of one sequence outside the pages.
class DrafterMemory {
 public:
  virtual ~DrafterMemory() = default;
};

// One sequence's draft, and what it has taught so far.
class Draft {
 public:
  // Without `shared` experience, priors are taken as they are, so that the draft follows from the
  // sequence alone.
  Draft(DraftTree& tree, Acceptance* shared) : tree_(tree), shared_(shared) {}

  DraftTree& tree() const { return tree_; }
  Opinion weigh(DrafterKind drafter, int bucket, float prior) const;
  // Every opinion on a token that has come is judged, whether it was verified or not.
  void learn(std::span<const TokenId> followed);

  ByDrafter<std::unique_ptr<DrafterMemory>> memories;

 private:
  DraftTree& tree_;
  Acceptance* shared_;
  Acceptance own_{3, 32};
};

// The rows of a step that a sequence has kept.
struct Progress {
  std::span<const TokenId> tokens;  // all that are known, those just sampled included
  std::span<const PageId> pages;
  int position = 0;           // of the first
  std::span<const int> rows;  // in the step
  Draft* draft = nullptr;
  bool wants_draft = false;         // else it is inside its prompt, or at its end
  std::span<const TokenId> forced;  // what its grammar says comes next
};

// How much drafting is worth. Prices are in tokens: what the server would make in that time.
struct Appetite {
  int forced =
      0;  // unless 0, this many tokens are verified whatever they cost, and all prices are 0
  int width = 1;  // the most children of a node
  double row = 0;
  double byte = 0;
  double operation = 0;

  double price(const MatrixCost& matrices, int rows) const {
    return std::hypot(static_cast<double>(matrices.bytes) * byte,
                      2.0 * rows * static_cast<double>(matrices.weights) * operation);
  }
  // Below this chance, a node of the tree is of no use.
  double least_chance(const DraftTree& tree) const {
    return forced > 0 ? tree.chance_to_beat(forced) : row;
  }
  int depth(const DraftTree& tree) const {
    return forced > 0 && forced < tree.depth_limit() ? forced : tree.depth_limit();
  }
};

class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual DrafterKind kind() const = 0;
  // For a sequence that is expected to reach about this length.
  virtual std::unique_ptr<DrafterMemory> open(int /*length*/) const { return nullptr; }
  // Called after every step, with the model's taps. Adds to the trees of those that want a draft.
  virtual void advance(std::span<const Progress> sequences, const Tensor& taps,
                       const Appetite& appetite) = 0;
};

}  // namespace tandem
