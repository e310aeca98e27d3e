#include "model/layers/gated_mlp.h"

namespace tandem {
namespace {

std::vector<LinearSpec> gate_and_up(const GatedMlp::Spec& spec) {
  if (spec.gate_up.empty())
    return {{"gate_proj", spec.size, spec.bias}, {"up_proj", spec.size, spec.bias}};
  const LinearSpec both{spec.gate_up, 2 * spec.size, spec.bias};
  return {LinearSpec::part_of(both, 0, spec.size, "gate_proj"),
          LinearSpec::part_of(both, spec.size, spec.size, "up_proj")};
}

// As hints, so without biases.
std::vector<StoredLinear> find_gate_and_up(const LayerKit& kit, GatedMlp::Spec spec) {
  if (kit.weights.format() != WeightFormat::kMixed) return {};
  spec.bias = false;
  const std::vector<LinearSpec> linears = gate_and_up(spec);
  TensorViews unused;  // a run of rows needs no view
  return {find_linear(kit.weights, linears[0], kit.hidden_size, unused),
          find_linear(kit.weights, linears[1], kit.hidden_size, unused)};
}

}  // namespace

GatedMlp::GatedMlp(const LayerKit& kit, const Spec& spec)
    : gating_(spec.gating),
      gate_up_(kit.module(spec.name), kit.hidden_size, gate_and_up(spec), StoredMatrix::kGated,
               {kit.input_norm}),
      down_(kit.module(spec.name), spec.down, spec.size, spec.bias,
            {kit.input_norm, find_gate_and_up(kit.module(spec.name), spec)}),
      input_(kit.activations("input", kit.hidden_size)) {}

Branch GatedMlp::operator()(const Activations& x, StepContext& step) const {
  gate_up_(x, Gate{down_.input(step), gating_}, step);
  return down_.branch();
}

}  // namespace tandem
