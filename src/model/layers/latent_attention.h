#pragma once

#include <optional>

#include "model/layers/token_indexer.h"

namespace tandem {

// Multi-head latent attention (MLA), in the absorbed form: each head's key matrix is applied to its
// query and its value matrix to its output, so that all heads attend to the cached latent itself.
class LatentAttention {
 public:
  struct Spec {
    using Module = LatentAttention;

    LatentShape shape;
    std::optional<int> query_rank;  // if queries come from a latent of their own
    int heads = 0;
    RopeSpec rope;
    double score_factor = 1;
    bool bias = false;
    std::string name = "self_attn";
    std::optional<KeyBudget> budget;            // if attention is sparse
    std::optional<TokenIndexer::Spec> indexer;  // else an earlier layer's choice of keys is used

    int query_size() const { return shape.plain_size + shape.rope_size; }
    int latent_width() const { return shape.rank + shape.rope_size; }
  };

  // `kit` is that of the module that holds this one.
  LatentAttention(const LayerKit& kit, const Spec& spec);

  Branch operator()(const Input& input, StepContext& step) const {
    return (*this)(input, chosen_, step);
  }
  // With the choice of keys in `chosen`, where later layers can find it.
  Branch operator()(const Input& input, const Tensor& chosen, StepContext& step) const;

 private:
  struct QueryExpansion {
    RmsNorm norm;
    Projection projection;
    Activations input;
    Tensor queries;
  };

  void load_head_matrices(const WeightLoader& weights, int heads);

  LatentShape shape_;
  Split heads_;
  HeadShape absorbed_heads_;  // this member's, though each has all of the cache
  Split outputs_;
  float scale_;
  CacheSlot cache_;
  RopeSlot rope_;
  Projection down_;
  RmsNorm latent_norm_;
  std::optional<QueryExpansion> expansion_;
  KeyBudget budget_;
  std::optional<TokenIndexer> indexer_;
  std::vector<Matrix> key_matrices_;
  std::vector<Matrix> value_matrices_;
  OutputProjection output_;

  Activations input_;
  Tensor projected_;
  Activations plain_;
  Tensor absorbed_;
  Activations attended_;
  Tensor values_;
  Tensor chosen_;
  Scratch scratch_;
};

}  // namespace tandem
