#pragma once

#include "model/spec.h"

namespace tandem {

// The module that holds the embedding, the layers and the final norm.
WeightLoader language_model(const WeightLoader& root, const ModelSpec& spec);
// Within that.
std::string layer_name(const ModelSpec& spec, int layer);
RmsNorm load_final_norm(const WeightLoader& root, const ModelSpec& spec);
StoredTensor find_embedding(const WeightLoader& root, const ModelSpec& spec);
StoredTensor find_head(const WeightLoader& root, const ModelSpec& spec);

// What lies around a model's layers: the embedding, the final norm and the head.
class Ends {
 public:
  // `space` has room for the rows of one call of logits().
  Ends(const WeightLoader& root, Workspace& space, const ModelSpec& spec,
       const TensorShare& share = {});

  // These take whole rows, or only their hidden states.
  void embed(std::span<const TokenId> tokens, const Tensor& out) const;
  const StoredTensor& embedding() const { return embedding_; }
  const RmsNorm& final_norm() const { return final_norm_; }
  const Split& vocabulary() const { return vocabulary_; }
  // Of this member's share of that. Valid until the next call.
  Tensor logits(const Tensor& hidden) const;

 private:
  Backend& backend_;
  StoredTensor embedding_;
  float embedding_scale_;
  RmsNorm final_norm_;
  Split vocabulary_;
  Matrix head_;
  float logit_scale_;
  std::optional<float> logit_cap_;
  Activations head_input_;
  Tensor logits_;
};

}  // namespace tandem
