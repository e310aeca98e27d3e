#include "kernels/expert_mixer.h"
#include "model/layers/blocks.h"
#include "model/layers/gated_mlp.h"

namespace tandem {
namespace {

struct StoredExpert {
  StoredLinear gate;
  StoredLinear up;
  StoredLinear down;
};

std::vector<StoredExpert> find_fused(const WeightLoader& weights, int count, int size, int hidden) {
  const auto gate_ups = weights.stacked("gate_up_proj", count, 2 * size, hidden);
  const auto downs = weights.stacked("down_proj", count, hidden, size);
  std::vector<StoredExpert> experts;
  experts.reserve(count);
  for (int i = 0; i < count; ++i) {
    experts.push_back(
        {{gate_ups[i].slice_rows(0, size)}, {gate_ups[i].slice_rows(size, size)}, {downs[i]}});
  }
  return experts;
}

std::vector<StoredExpert> find_separate(const WeightLoader& weights, int count, int size,
                                        int hidden) {
  std::vector<StoredExpert> experts;
  for (int i = 0; i < count; ++i) {
    const WeightLoader expert = weights.module(std::to_string(i));
    experts.push_back({expert.linear(expert.spelled("w1", "gate_proj"), size, hidden),
                       expert.linear(expert.spelled("w3", "up_proj"), size, hidden),
                       expert.linear(expert.spelled("w2", "down_proj"), hidden, size)});
  }
  return experts;
}

ExpertLayer load_layer(const BlockKit& kit, const ExpertSpec& spec) {
  const WeightLoader weights = kit.weights.module("experts");
  const auto find = weights.has("gate_up_proj") ? find_fused : find_separate;
  ExpertLayer layer;
  for (const auto& [gate, up, down] :
       find(weights, spec.routing.experts, spec.size, kit.model.hidden_size)) {
    layer.experts.push_back({weights.pack_gated(gate, up), weights.pack(down)});
  }
  if (spec.biased) {
    layer.bias = kit.weights.vector("gate.e_score_correction_bias", spec.routing.experts);
  }
  return layer;
}

std::vector<LinearSpec> router_linears(const ExpertSpec& spec) {
  std::vector<LinearSpec> linears{{"gate", spec.routing.experts}};
  if (spec.shared_gate) linears.push_back({"shared_expert_gate", 1});
  return linears;
}

class Experts final : public FeedForward {
 public:
  Experts(const BlockKit& kit, const ExpertSpec& spec, bool shared_bias)
      : router_(kit.at(Precision::kF32), kit.model.hidden_size, router_linears(spec)),
        layer_(load_layer(kit, spec)),
        mixer_(kit.space.kernel<ExpertMixer>(spec.routing, kit.model.hidden_size, spec.size,
                                             kit.weights.precision())),
        input_(kit.input()),
        exact_input_(kit.at(Precision::kF32).input()),
        logits_(kit.space.tensor("router logits", router_.outputs())),
        shared_output_(kit.space.tensor("shared output", kit.model.hidden_size)) {
    if (spec.shared_size > 0) {
      shared_.emplace(kit.module(kit.weights.spelled("shared_expert", "shared_experts")),
                      spec.shared_size, shared_bias);
    }
  }

  void add_to(const Tensor& hidden, const BlockInput& input, StepContext& step) const override {
    const Tensor logits = router_(input.into(exact_input_), logits_, step);
    const Operand x = input.into(input_);
    const Tensor shared =
        shared_ ? shared_->down(shared_->gate_up(x, step), shared_output_, step) : Tensor{};
    mixer_.add_to(hidden, x, logits, layer_, shared);
  }

 private:
  Projection router_;
  ExpertLayer layer_;
  std::optional<GatedMlp> shared_;

  ExpertMixer& mixer_;
  Operand input_;
  Operand exact_input_;
  Tensor logits_;
  Tensor shared_output_;
};

}  // namespace

std::unique_ptr<FeedForward> make_experts(const BlockKit& kit, const LayerSpec& layer) {
  return std::make_unique<Experts>(kit.module(kit.weights.spelled("block_sparse_moe", "mlp")),
                                   *layer.experts, layer.mlp_bias);
}

}  // namespace tandem
