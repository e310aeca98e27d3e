#include "draft/draft_head.h"

#include <algorithm>

#include "draft/spec.h"
#include "kernels/linear.h"

namespace tandem {

DraftHead::DraftHead(const WeightLoader& weights, Workspace& space, const StoredTensor& stored,
                     std::vector<TokenId> tokens, bool whole_vocabulary)
    : cpu_(space.cpu()), tokens_(std::move(tokens)) {
  const WeightLoader cheap = weights.at(draft_head_precision(weights.precision()));
  matrix_ = whole_vocabulary ? cheap.pack_rows(stored, tokens_) : cheap.pack({stored});
  input_ = Operand::allocate(space.arena(), kBlockRows, matrix_.inputs, matrix_.precision);
  logits_ = Tensor::allocate(space.arena(), kBlockRows, matrix_.outputs);
  guesses_ = space.arena().allocate<Likely>(space.max_rows() * kMostWidth);
}

std::span<const Likely> DraftHead::guess(const Tensor& hidden, int width) {
  for (int first = 0; first < hidden.rows; first += kBlockRows) {
    const int rows = std::min(kBlockRows, hidden.rows - first);
    encode(cpu_, hidden.slice_rows(first, rows), input_);
    linear(cpu_, input_.first_rows(rows), matrix_, logits_);
    cpu_.for_each_row(rows, logits_.columns, [&](int row) {
      const std::span<Likely> guesses = guesses_.subspan((first + row) * width, width);
      find_likeliest(cpu_, logits_.row(row), guesses);
      for (Likely& each : guesses) each.index = tokens_[each.index];
    });
  }
  return guesses_.first(hidden.rows * width);
}

Opinion opinion_on(const Draft& draft, DrafterKind drafter, int depth, const Likely& guess) {
  constexpr std::array kSteps = {0.1F, 0.25F, 0.5F, 0.75F};
  const auto step = std::ranges::upper_bound(kSteps, guess.probability) - kSteps.begin();
  const int bucket = static_cast<int>((std::min(depth, 3) - 1) * (kSteps.size() + 1) + step);
  return draft.weigh(drafter, bucket, guess.probability);
}

}  // namespace tandem
