#pragma once

#include "model/layers/key_index.h"
#include "model/layers/projection.h"

namespace tandem {

// The "lightning indexer" of DeepSeek's sparse attention (DSA), which scores every earlier token.
class TokenIndexer {
 public:
  struct Spec {
    IndexShape shape;
    bool interleaved = false;  // as in LatentShape
  };

  // `kit` is the indexer's own.
  TokenIndexer(const LayerKit& kit, const Spec& spec, RopeSlot rope, int query_rank);

  void cache(const Activations& x, StepContext& step) const;
  void choose(const Input& input, const Activations& query_latents, const Tensor& chosen,
              StepContext& step) const;

 private:
  Spec spec_;
  RopeSlot rope_;
  Projection key_projection_;
  LayerNorm key_norm_;
  Projection query_projection_;
  Projection weight_projection_;
  KeyIndex index_;

  Activations exact_input_;
  Tensor keys_;
  Tensor queries_;
  Tensor weights_;
};

}  // namespace tandem
