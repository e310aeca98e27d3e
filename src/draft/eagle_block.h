#pragma once

#include <optional>
#include <string>

#include "checkpoint/config.h"
#include "checkpoint/tensor_source.h"
#include "model/layers/gated_mlp.h"
#include "model/layers/self_attention.h"

namespace tandem {

// The decoder layer in either EAGLE: Llama's, but its attention reads whatever it is given.
class EagleBlock {
 public:
  struct Spec {
    std::string name;
    int hidden_size = 0;
    NormSpec norm;
    SelfAttention::Spec attention;
    GatedMlp::Spec mlp;
  };

  // Of the block whose tensors lie under `name`. Throws unless it fits the model.
  static Spec read(const ModelSpec& model, Config& config, const TensorSource& tensors,
                   const std::string& name);

  EagleBlock(const LayerKit& kit, const Spec& spec);

  void operator()(const Tensor& attended, const Tensor& hidden, StepContext& step) const;

 private:
  SelfAttention attention_;
  Norm post_attention_norm_;
  std::optional<GatedMlp> mlp_;  // none if it only fills the cache
};

}  // namespace tandem
