#pragma once

#include "draft/draft_layer.h"
#include "draft/tree_grower.h"

namespace tandem {

// A DraftLayer between its embedding and its head.
class DraftNet {
 public:
  DraftNet(const DraftTarget& target, const DrafterSpec& spec, int max_rows, int spare_pages);

  int hidden_size() const { return layer_.hidden_size(); }
  int state_size() const { return layer_.state_size(); }
  const StepContext& context() const { return layer_.context(); }
  const TreeGrower::PassCost& cost() const { return cost_; }

  // Each of the step's rows takes the row of `hidden` at its entry in `rows`. Writes what the rows
  // that are read feed back, and returns their guesses as DraftHead does.
  std::span<Likely> run(const Step& step, const Tensor& hidden, std::span<const int> rows,
                        bool from_model, const Tensor& feedback, int count);

 private:
  Backend& backend_;
  HandOut hand_out_;
  bool feeds_back_normalized_;
  DraftLayer layer_;
  std::unique_ptr<TensorSource> model_tensors_;  // the embedding may be read from it
  DraftEnds ends_;
  TreeGrower::PassCost cost_;
  std::vector<TokenId> tokens_;
};

}  // namespace tandem
