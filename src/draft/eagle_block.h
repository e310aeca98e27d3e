#pragma once

#include <optional>

#include "draft/drafter_config.h"

namespace tandem {

// The first decoder layer in either EAGLE: Llama's, but its attention reads whatever it is given.
class EagleBlock {
 public:
  EagleBlock(const LayerKit& kit, const DraftBlockSpec& spec)
      : attention_(kit.module(spec.name), spec.attention) {
    if (kit.cache_only) return;
    post_attention_norm_ = {kit.module(spec.name), "post_attention_layernorm", spec.norm};
    mlp_.emplace(kit.module(spec.name), spec.mlp);
  }

  void operator()(const Tensor& attended, const Tensor& hidden, StepContext& step) const {
    step.add(hidden, attention_(Input{attended}, step));
    if (mlp_) step.add(hidden, (*mlp_)(post_attention_norm_(hidden), step));
  }

 private:
  SelfAttention attention_;
  Norm post_attention_norm_;
  std::optional<GatedMlp> mlp_;  // none if it only fills the cache
};

}  // namespace tandem
