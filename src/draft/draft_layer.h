#pragma once

// What MTP and both EAGLEs have in common: one decoder layer, whose row t takes the hidden state of
// position t and the token of position t + 1, and guesses the token after that.

#include <optional>

#include "draft/draft_sources.h"
#include "draft/state_fusion.h"

namespace tandem {

// What only the rank that guesses needs.
struct DraftEnds {
  StoredTensor embedding;
  RmsNorm final_norm;
  DraftHead head;
};

DraftEnds load_mtp_ends(const DraftSources& from);
DraftEnds load_eagle_ends(const DraftSources& from);
DraftEnds load_eagle3_ends(const DraftSources& from);

// The layer and its cache. The first member of a group keeps the rows that guess, so the others
// only ever fill the cache.
class DraftLayer {
 public:
  // The cache has `spare_pages` behind those of the model's first group.
  DraftLayer(const DraftTarget& target, const DrafterSpec& spec, int max_rows, int spare_pages);

  DraftEnds load_ends(const DraftTarget& target, const DrafterSpec& spec, TensorSource& model);
  int hidden_size() const { return hidden_size_; }
  int state_size() const { return state_size_; }
  const StepContext& context() const { return context_; }

  // Room for each row's embedding, followed by the model's hidden states or by one of its own that
  // was fed back.
  Tensor inputs(bool from_model) const;
  // Deals the step's rows out. Fill in the inputs of this member's, and then run them.
  const RowDeal& begin(const Step& step);
  // Returns the states of the rows that are read.
  Tensor run(bool from_model);

 private:
  int hidden_size_;
  int state_size_;  // of what it feeds back
  int model_width_;
  std::unique_ptr<TensorSource> tensors_;  // an embedding may be read from it
  Workspace space_;
  LayerNeeds needs_;
  LayerKit kit_;
  std::unique_ptr<Layer> layer_;
  StepContext context_;
  std::optional<StateFusion> fusion_;
  Tensor inputs_;
};

}  // namespace tandem
