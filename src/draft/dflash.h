#pragma once

#include "draft/drafter_config.h"

namespace tandem {

class DflashLayers final : public Layer {
 public:
  DflashLayers(const LayerKit& kit, std::span<const DraftBlockSpec> blocks);

  // Every layer takes its keys and values from the same states.
  void cache(StepContext& step, const Tensor& states) const;
  // Of blocks.
  void forward(StepContext& step, const Tensor& x) const override;

 private:
  struct Block {
    Norm input_norm;
    SelfAttention attention;
    Norm post_attention_norm;
    GatedMlp mlp;
  };

  std::vector<Block> layers_;
};

}  // namespace tandem
