#include "model/layers/gated_mlp.h"

#include "model/layers/blocks.h"

namespace tandem {
namespace {

class DenseBlock final : public FeedForward {
 public:
  DenseBlock(const BlockKit& kit, bool bias)
      : mlp_(kit, kit.model.mlp_size, bias), input_(kit.input()) {}

  void add_to(const Tensor& hidden, const BlockInput& input, StepContext& step) const override {
    mlp_.down.add_to(hidden, mlp_.gate_up(input.into(input_), step), step);
  }

 private:
  GatedMlp mlp_;
  Operand input_;
};

}  // namespace

std::unique_ptr<FeedForward> make_gated_mlp(const BlockKit& kit, const LayerSpec& layer) {
  return std::make_unique<DenseBlock>(kit.module("mlp"), layer.mlp_bias);
}

}  // namespace tandem
