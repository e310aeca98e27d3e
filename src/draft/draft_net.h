#pragma once

#include "draft/draft_layer.h"

namespace tandem {

// A DraftLayer between its embedding and its head.
class DraftNet {
 public:
  DraftNet(const DraftTarget& target, const DrafterSpec& spec, int max_rows, int spare_pages);

  int hidden_size() const { return layer_.hidden_size(); }
  // Of the matrices that a row that guesses passes, and of one such row's attention.
  MatrixCost guessing_cost() const { return guessing_cost_; }
  MatrixCost attention_cost(std::int64_t keys) const {
    return {keys * work_.key_operations / 2, keys * work_.key_bytes};
  }

  // Each of the step's rows takes the row of `hidden` at its entry in `rows`. Writes what the rows
  // that are read feed back, and returns their guesses as DraftHead does.
  std::span<const Likely> run(const Step& step, const Tensor& hidden, std::span<const int> rows,
                              bool from_model, const Tensor& feedback, int width);

 private:
  Backend& backend_;
  HandOut hand_out_;
  DraftLayer layer_;
  std::unique_ptr<TensorSource> model_tensors_;  // the embedding may be read from it
  DraftEnds ends_;
  CountingBackend::Work work_;
  MatrixCost guessing_cost_;
  std::vector<TokenId> tokens_;
};

}  // namespace tandem
