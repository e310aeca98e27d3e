#include "model/layers/gated_mlp.h"

namespace tandem {
namespace {

std::vector<StoredLinear> find_gate_and_up(const LayerKit& kit, int size) {
  if (kit.weights.format() != WeightFormat::kMixed) return {};
  return {kit.weights.linear("gate_proj", size, kit.hidden_size),
          kit.weights.linear("up_proj", size, kit.hidden_size)};
}

}  // namespace

GatedMlp::GatedMlp(const LayerKit& kit, const Spec& spec)
    : gate_up_(kit.module(spec.name), kit.hidden_size,
               {{"gate_proj", spec.size, spec.bias}, {"up_proj", spec.size, spec.bias}},
               StoredMatrix::kGated, {kit.input_norm}),
      down_(kit.module(spec.name), "down_proj", spec.size, spec.bias,
            {kit.input_norm, find_gate_and_up(kit.module(spec.name), spec.size)}),
      input_(kit.activations("input", kit.hidden_size)) {}

Branch GatedMlp::operator()(const Activations& x, StepContext& step) const {
  gate_up_(x, Gate{down_.input(step)}, step);
  return down_.branch();
}

}  // namespace tandem
