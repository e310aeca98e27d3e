#pragma once

#include <cmath>
#include <memory>
#include <span>

#include "draft/calibration.h"
#include "draft/sampler_preview.h"
#include "draft/tree.h"
#include "ops/counting_backend.h"
#include "ops/tensor.h"

namespace tandem {

class CacheBytes;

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
  explicit Draft(Calibration* shared, const SamplerPreview& sampler = {})
      : sampler_(sampler), shared_(shared) {}

  DraftTree& tree() { return tree_; }
  const SamplerPreview& sampler() const { return sampler_; }
  Proposal weigh(DrafterKind drafter, int bucket, float prior) const;
  // Every proposal of a token that has come is judged, whether it was verified or not.
  void learn(std::span<const TokenId> followed);

  ByDrafter<std::unique_ptr<DrafterMemory>> memories;
  std::optional<PageCopy> moved;  // for the next Progress

 private:
  DraftTree tree_;
  SamplerPreview sampler_;
  Calibration* shared_;
  Calibration own_{3, 32};
};

// What a drafter is told of KeptRows.
struct Progress {
  std::span<const TokenId> tokens;  // all that are known, those just sampled included
  std::span<const PageId> pages;    // in the first cache group
  int position = 0;                 // of the first
  std::span<const int> rows;        // in the step
  Draft* draft = nullptr;
  bool wants_draft = false;               // else it is inside its prompt, or at its end
  std::span<const TokenId> jump_forward;  // what its grammar says comes next
  // If a branch was kept, its page has replaced the one with the tokens before `position`. A
  // drafter whose cache has the same page ids has to follow.
  std::optional<PageCopy> moved;
};

// How much drafting is worth. Prices are in tokens: what the server would make in that time.
struct DraftBudget {
  // Unless 0, this many tokens are verified whatever they cost, and all prices are 0.
  int fixed_tokens = 0;
  int width = 1;    // the most children of a node
  int guesses = 1;  // that a learned drafter makes for a node, of which the sampler's noise picks
  double row = 0;
  double byte = 0;
  double operation = 0;
  double layer = 0;

  double price(const MatrixCost& matrices, int rows) const {
    return std::hypot(static_cast<double>(matrices.bytes) * byte,
                      2.0 * rows * static_cast<double>(matrices.weights) * operation);
  }
  // Below this chance, a node of the tree is of no use.
  double least_chance(const DraftTree& tree) const {
    return fixed_tokens > 0 ? tree.chance_to_beat(fixed_tokens) : row;
  }
  int depth(const DraftTree& tree) const {
    return fixed_tokens > 0 && fixed_tokens < tree.depth_limit() ? fixed_tokens
                                                                 : tree.depth_limit();
  }
};

class Drafter {
 public:
  virtual ~Drafter() = default;

  virtual DrafterKind kind() const = 0;
  // Those that go by the model's page ids.
  virtual void list_caches(CacheBytes& /*caches*/) const {}
  virtual std::unique_ptr<DrafterMemory> open(const Request& /*request*/) { return nullptr; }
  // With all of a sequence's tokens, and what open() gave for it.
  virtual void close(std::span<const TokenId> /*tokens*/, DrafterMemory* /*memory*/) {}
  // Called after every step, with the model's hidden states. Adds to the trees of those that want a
  // draft.
  virtual void advance(std::span<const Progress> sequences, const Tensor& hidden_states,
                       const DraftBudget& budget) = 0;
};

}  // namespace tandem
