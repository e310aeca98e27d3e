#pragma once

#include <array>
#include <optional>

#include "model/layers/position_scale.h"
#include "model/layers/projection.h"

namespace tandem {

// Attention over a paged cache, with grouped queries (GQA).
class SelfAttention {
 public:
  struct Spec {
    using Module = SelfAttention;

    HeadShape heads;
    std::optional<RopeSpec> rope;
    std::optional<int> window;           // how many positions a row sees, its own included
    std::optional<float> scale;          // of the scores, if not 1 / sqrt(head size)
    std::optional<NormSpec> head_norms;  // on each query and key
    bool qkv_bias = false;
    bool output_bias = false;
    std::optional<int> input_size;  // if not the hidden size
    std::string name = "self_attn";
    bool bidirectional = false;  // a row also sees its sequence's later rows in the step
    // If not, each step brings its sequences whole, and all layers take turns with one cache.
    bool keeps_cache = true;
    // If the second is empty, the first has the queries, keys and values.
    std::array<std::string, 4> linears = {"q_proj", "k_proj", "v_proj", "o_proj"};
    Basis input_basis = Basis::kPlain;
    bool transposed = false;       // as in LinearSpec
    bool norms_values = false;     // as the head norms do, but without weights
    bool shares_cache = false;     // it has only queries, and reads the last cache like its own
    bool keys_are_values = false;  // before their norm and RoPE
    bool sinks = false;
    PositionScale::Spec query_scale;
  };

  // `kit` is that of the module that holds this one.
  SelfAttention(const LayerKit& kit, const Spec& spec)
      : SelfAttention(kit, spec, kit.share.split_heads(spec.heads)) {}

  Branch operator()(const Input& input, StepContext& step) const {
    return (*this)(input.into(input_, step), step);
  }
  Branch operator()(const Activations& x, StepContext& step) const;
  // Only adds the rows' keys and values to the cache. Returns the queries of those that go on.
  Tensor cache(const Input& input, StepContext& step) const {
    return cache(input.into(input_, step), step);
  }

  // The rest, for those queries. The other two are as in AttentionLayer.
  Branch attend(const Tensor& queries, StepContext& step, const Tensor& chosen = {},
                const KeyBudget& budget = {}) const;

 private:
  SelfAttention(const LayerKit& kit, const Spec& spec, const HeadSplit& split);

  Tensor cache(const Activations& x, StepContext& step) const;

  HeadShape heads_;  // this member's
  Split outputs_;
  bool bidirectional_;
  bool updates_cache_;  // that lasts beyond the step
  float scale_;
  CacheSlot cache_;
  RopeSlot rope_;
  Activations input_;
  Projection qkv_;
  OutputProjection output_;
  std::optional<HeadNorms> head_norms_;
  Tensor sinks_;
  PositionScale query_scale_;
  Tensor projected_;
  Scratch scratch_;
};

}  // namespace tandem
