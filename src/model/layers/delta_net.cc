#include "model/layers/delta_net.h"

namespace tandem {
namespace {

DeltaLayer load_recurrence(const WeightLoader& weights, const DeltaShape& shape) {
  return {shape,
          {},
          weights.load({weights.tensor("conv1d.weight", {shape.channels(), 1, shape.kernel_size})}),
          weights.vector("A_log", shape.value_heads),
          weights.vector("dt_bias", shape.value_heads)};
}

}  // namespace

DeltaNet::DeltaNet(const LayerKit& kit, const Spec& spec)
    : layer_(load_recurrence(kit.weights.module(spec.name), spec.shape)),
      states_(kit.needs.add_state({spec.shape.state_floats(), spec.shape.channels()})),
      in_(kit.module(spec.name), kit.hidden_size,
          {{"in_proj_qkv", spec.shape.channels()}, {"in_proj_z", spec.shape.value_width()}},
          StoredMatrix::kStacked, {kit.input_norm}),
      gate_in_(kit.module(spec.name).at(WeightFormat::kF32), kit.hidden_size,
               {{"in_proj_b", spec.shape.value_heads}, {"in_proj_a", spec.shape.value_heads}}),
      norm_(load_norm(kit.weights.module(spec.name), "norm", spec.shape.value_size, spec.norm)),
      out_(kit.module(spec.name), "out_proj", spec.shape.value_width(), false),
      input_(kit.activations("input", kit.hidden_size)),
      exact_input_(kit.at(WeightFormat::kF32).activations("input", kit.hidden_size)),
      projected_(kit.space.tensor("projected", in_.outputs())),
      gates_(kit.space.tensor("gates", gate_in_.outputs())) {}

Branch DeltaNet::operator()(const Input& input, StepContext& step) const {
  DeltaLayer layer = layer_;
  layer.states = step.states(states_);
  const Tensor gates = gate_in_.into(gates_, input.into(exact_input_, step), step);
  const Tensor projected = in_.into(projected_, input.into(input_, step), step);
  // A recurrence cannot be dealt out, so every member of a group runs all of it.
  RowExchange& exchange = step.exchange();
  const Tensor channels = exchange.gather(projected.slice_columns(0, layer.shape.channels()));
  step.backend().delta_rule(channels, exchange.gather(gates), layer, step.state_changes());
  exchange.keep_own(channels);

  // Each row is now the recurrence's output, then its gate.
  const int width = layer.shape.value_width();
  const Tensor gated =
      step.finish_update(projected.slice_columns(2 * layer.shape.key_width(), 2 * width));
  step.backend().normalize_gated(gated.slice_columns(0, width), norm_,
                                 gated.slice_columns(width, width), out_.input(step));
  return out_.branch();
}

}  // namespace tandem
