#pragma once

// What MTP and both EAGLEs have in common: one decoder layer, whose row t takes the hidden state of
// position t and the token of position t + 1, and guesses the token after that.

#include <optional>

#include "cache/kv_store.h"
#include "draft/draft_head.h"
#include "draft/drafters.h"
#include "model/layers/decoder_layer.h"

namespace tandem {

// Norms without weights are left out.
struct DraftLayerWeights {
  std::optional<Matrix> taps_projection;  // from the model's taps to a hidden state
  RmsNorm embedding_norm;
  RmsNorm hidden_norm;
  // From those two, side by side, to the layer's input. Without it the layer's attention reads the
  // pair, and adds to the hidden state.
  std::optional<Matrix> pair_projection;
  DecoderLayer layer;
};

// What only the rank that guesses needs.
struct DraftEnds {
  StoredTensor embedding;
  RmsNorm final_norm;
  bool feeds_back_normalized = false;
  DraftHead head;
};

// What a drafter's weights are loaded from.
struct DraftSources {
  const ModelSpec& target;
  const DrafterSpec& spec;
  BlockKit own;
  Safetensors& tensors;  // its own
  LayerMemory memory;
};

struct DraftRecipe {
  DraftLayerWeights (*load_layer)(const DraftSources& from);
  DraftEnds (*load_ends)(const DraftSources& from, const WeightLoader& model);
};

extern const DraftRecipe kMtpRecipe;
extern const DraftRecipe kEagleRecipe;
extern const DraftRecipe kEagle3Recipe;

// The layer and its cache. The first member of a group keeps the rows that guess, so the others
// only ever fill the cache.
class DraftLayer {
 public:
  // The cache has `spare_pages` behind those of the model's pool.
  DraftLayer(const DraftTarget& target, const DrafterSpec& spec, int max_rows, int spare_pages);

  DraftEnds load_ends(const DraftTarget& target, const DrafterSpec& spec, Safetensors& model);
  const ModelSpec& spec() const { return spec_; }

  // Room for each row's embedding, followed by the model's taps or by a state that was fed back.
  Tensor inputs(bool from_model) const;
  // Deals the step's rows out. Fill in the inputs of this member's, and then run them.
  const RowDeal& begin(const Step& step);
  // Returns the states of the rows that are read.
  Tensor run(bool from_model);

 private:
  DraftSources sources(const DraftTarget& target, const DrafterSpec& spec);
  Tensor project(const Matrix& matrix, const Tensor& x, const Operand& room, const Tensor& out);

  Cpu& cpu_;
  ModelSpec spec_;
  Safetensors tensors_;  // an embedding may be read from it
  Arena arena_;
  Workspace space_;
  KvStore cache_;
  StepContext context_;
  DraftLayerWeights weights_;

  int taps_width_;
  Tensor inputs_;
  Operand encoded_taps_;
  Tensor hidden_;
  Tensor pair_;
  Operand encoded_pair_;
};

}  // namespace tandem
