#pragma once

#include "model/layers/convolution.h"
#include "model/layers/key_index.h"
#include "model/layers/self_attention.h"

namespace tandem {

// Qwen's sparse attention (QSA). An indexer scores the mean key of each group of tokens, and a row
// attends to its best groups.
class IndexedAttention {
 public:
  struct Spec {
    using Module = IndexedAttention;

    SelfAttention::Spec attention;  // with RoPE and head norms, which the indexer has too
    IndexShape index;
  };

  // `kit` is that of the module that holds this one.
  IndexedAttention(const LayerKit& kit, const Spec& spec)
      : IndexedAttention(kit, kit.module(spec.attention.name + ".indexer"), spec) {}

  // The input must lie in the model's rows.
  Branch operator()(const Input& input, StepContext& step) const;

 private:
  IndexedAttention(const LayerKit& kit, const LayerKit& indexer, const Spec& spec);

  IndexShape shape_;
  RopeSlot rope_;
  RopeSlot group_rope_;  // at the first of the group that a row would end
  Projection key_projection_;
  Convolution mean_;
  RmsNorm key_norm_;
  Projection query_projection_;
  RmsNorm query_norm_;
  KeyIndex index_;
  SelfAttention attention_;

  Activations input_;
  Tensor keys_;
  Tensor queries_;
  Tensor chosen_;
};

}  // namespace tandem
