#pragma once

// What MTP and both EAGLEs have in common: one decoder layer, whose row t takes the hidden state of
// position t and the token of position t + 1, and guesses the token after that.

#include <functional>
#include <optional>

#include "cache/kv_store.h"
#include "draft/draft_head.h"
#include "draft/drafters.h"
#include "model/layers/decoder_layer.h"

namespace tandem {

// Norms without weights are left out.
struct DraftWeights {
  StoredTensor embedding;
  std::optional<Matrix> taps_projection;  // from the model's taps to a hidden state
  RmsNorm embedding_norm;
  RmsNorm hidden_norm;
  // From those two, side by side, to the layer's input. Without it the layer's attention reads the
  // pair, and adds to the hidden state.
  std::optional<Matrix> pair_projection;
  DecoderLayer layer;
  RmsNorm final_norm;
  bool feeds_back_normalized = false;
  DraftHead head;
};

// What a drafter's weights are loaded from.
struct DraftSources {
  BlockKit own;
  WeightLoader model;
  Safetensors& tensors;  // its own
  LayerMemory memory;
};

using LoadDraftWeights = std::function<DraftWeights(const DraftSources&)>;

class DraftNet {
 public:
  // Its cache has `spare_pages` behind those of the model's pool.
  DraftNet(const DraftTarget& target, const DrafterSpec& spec, int max_rows, int spare_pages,
           const LoadDraftWeights& load);

  int hidden_size() const { return spec_.hidden_size; }
  // Of the matrices that a row that guesses passes, and of one such row's attention.
  MatrixCost guessing_cost() const { return guessing_cost_; }
  MatrixCost attention_cost(std::int64_t keys) const {
    return {keys * layer_cost_.key_operations / 2, keys * layer_cost_.key_bytes};
  }

  // Each of the step's rows takes the row of `hidden` at its entry in `rows`. Writes what the rows
  // that are read feed back, and returns their guesses as DraftHead does.
  std::span<const Likely> run(const Step& step, const Tensor& hidden, std::span<const int> rows,
                              bool from_model, const Tensor& feedback, int width);

 private:
  Tensor project(const Matrix& matrix, const Tensor& x, const Operand& room, const Tensor& out);

  Cpu& cpu_;
  ModelSpec spec_;
  // The embedding is read from one of these.
  Safetensors own_tensors_;
  Safetensors model_tensors_;
  Arena arena_;
  Workspace space_;
  KvStore cache_;
  StepContext context_;
  DraftWeights weights_;
  LayerCost layer_cost_;
  MatrixCost guessing_cost_;

  std::vector<TokenId> tokens_;
  Tensor taps_;
  Operand encoded_taps_;
  Tensor hidden_;
  Tensor pair_;
  Operand encoded_pair_;
};

std::unique_ptr<Drafter> make_layer_drafter(const DraftTarget& target, const DrafterSpec& spec,
                                            const LoadDraftWeights& load);

}  // namespace tandem
