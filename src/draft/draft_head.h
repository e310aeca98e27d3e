#pragma once

#include <span>
#include <vector>

#include "draft/drafter.h"
#include "model/weight_loader.h"
#include "model/workspace.h"
#include "ops/softmax.h"

namespace tandem {

// Turns a learned drafter's hidden states into guesses.
class DraftHead {
 public:
  // Of the logits.
  struct Scaling {
    float factor;
    std::optional<float> cap;
  };

  static constexpr int kMostWidth = 8;

  // In the format of `weights`. Guesses `tokens`, by `stored`'s rows: either just theirs, or those
  // of the whole vocabulary.
  DraftHead(const WeightLoader& weights, Workspace& space, const StoredTensor& stored,
            std::vector<TokenId> tokens, bool whole_vocabulary = true, Scaling scaling = {1});

  MatrixCost cost() const {
    return MatrixCost::of(matrix_.outputs, matrix_.inputs, matrix_.format);
  }
  // Gives each row's `count` likeliest tokens, row by row. Valid until the next call.
  std::span<Likely> guess(const Tensor& hidden, const RmsNorm& norm, int count);

 private:
  static constexpr int kBlockRows = 24;

  Backend& backend_;
  std::vector<TokenId> tokens_;
  Scaling scaling_;
  Matrix matrix_;
  Activations input_;
  Tensor logits_;
  std::vector<Likely> guesses_;
};

// A learned drafter's proposal of a guess at this depth, counted from 1.
Proposal proposal_of(const Draft& draft, DrafterKind drafter, int depth, const Likely& guess);

// The acceptance probability that a drafter's best guess is expected to have, before it has been
// paid for.
class AcceptanceForecast {
 public:
  float at(int depth) const { return acceptances_[index(depth)]; }
  void add(int depth, float acceptance) {
    acceptances_[index(depth)] += kLearning * (acceptance - at(depth));
  }
  // So that a drafter that has been given up on is tried again some time.
  void pass_over(int depth) { acceptances_[index(depth)] += kForgetting * (1 - at(depth)); }

 private:
  static constexpr float kLearning = 0.03F;
  static constexpr float kForgetting = 0.0005F;

  static int index(int depth) { return depth < 4 ? depth - 1 : 3; }

  std::array<float, 4> acceptances_{0.7F, 0.7F, 0.7F, 0.7F};
};

}  // namespace tandem
