#include "draft/draft_head.h"

#include <algorithm>

#include "draft/spec.h"

namespace tandem {

DraftHead::DraftHead(const WeightLoader& weights, Workspace& space, const StoredTensor& stored,
                     std::vector<TokenId> tokens, bool whole_vocabulary, Scaling scaling)
    : backend_(space.backend()),
      tokens_(std::move(tokens)),
      scaling_(scaling),
      guesses_(space.max_rows() * SamplerPreview::kMostGuesses) {
  const StoredLinear head{stored};
  matrix_ =
      weights.pack({.parts = {&head, 1},
                    .layout = whole_vocabulary ? StoredMatrix::kChosenRows : StoredMatrix::kStacked,
                    .chosen_rows = tokens_});
  input_ = backend_.activations(kBlockRows, matrix_.inputs, activations_for(matrix_.format));
  logits_ = backend_.tensor(kBlockRows, matrix_.outputs);
}

std::span<Likely> DraftHead::guess(const Tensor& hidden, const RmsNorm& norm, int count) {
  const std::span<Likely> guesses = std::span(guesses_).first(hidden.rows * count);
  for (int first = 0; first < hidden.rows; first += kBlockRows) {
    const int rows = std::min(kBlockRows, hidden.rows - first);
    backend_.normalize(hidden.slice_rows(first, rows), norm, input_);
    backend_.linear(input_.first_rows(rows), matrix_,
                    Store{.out = logits_, .scale = scaling_.factor}, {});
    if (scaling_.cap) backend_.activate(logits_.first_rows(rows), soft_cap(*scaling_.cap));
    backend_.top_tokens(logits_.first_rows(rows), guesses.subspan(first * count, rows * count));
  }
  for (Likely& each : guesses) each.index = tokens_[each.index];
  return guesses;
}

Proposal proposal_of(const Draft& draft, DrafterKind drafter, int depth, const Likely& guess) {
  constexpr std::array kSteps = {0.1F, 0.25F, 0.5F, 0.75F};
  const auto step = std::ranges::upper_bound(kSteps, guess.probability) - kSteps.begin();
  const int bucket = static_cast<int>((std::min(depth, 3) - 1) * (kSteps.size() + 1) + step);
  return draft.weigh(drafter, bucket, guess.probability);
}

}  // namespace tandem
