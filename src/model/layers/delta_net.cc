#include "model/layers/delta_net.h"

#include <numeric>

namespace tandem {
namespace {

DeltaLayer load_recurrence(const WeightLoader& weights, const DeltaShape& shape) {
  return {shape,
          {},
          weights.load({weights.tensor("conv1d.weight", {shape.channels(), 1, shape.kernel_size})}),
          weights.vector("A_log", shape.value_heads),
          weights.vector("dt_bias", shape.value_heads)};
}

// Qwen3-Next stores such parts as one linear, with those of each key head together.
LinearSpec ungrouped(const std::string& name, int key_heads,
                     std::initializer_list<int> part_sizes) {
  const int period = std::reduce(part_sizes.begin(), part_sizes.end());
  LinearSpec linear{
      .name = name, .outputs = key_heads * period, .stored_outputs = key_heads * period};
  linear.rows.reserve(part_sizes.size());
  for (int first = 0; const int size : part_sizes) {
    linear.rows.push_back({first, size, period, key_heads});
    first += size;
  }
  return linear;
}

std::vector<LinearSpec> input_linears(const WeightLoader& weights, const DeltaShape& shape) {
  if (!weights.has_module("in_proj_qkvz"))
    return {{"in_proj_qkv", shape.channels()}, {"in_proj_z", shape.value_width()}};
  const int values = shape.value_width() / shape.key_heads;
  return {
      ungrouped("in_proj_qkvz", shape.key_heads, {shape.key_size, shape.key_size, values, values})};
}

std::vector<LinearSpec> gate_linears(const WeightLoader& weights, const DeltaShape& shape) {
  if (!weights.has_module("in_proj_ba"))
    return {{"in_proj_b", shape.value_heads}, {"in_proj_a", shape.value_heads}};
  const int heads = shape.value_heads / shape.key_heads;
  return {ungrouped("in_proj_ba", shape.key_heads, {heads, heads})};
}

}  // namespace

DeltaNet::DeltaNet(const LayerKit& kit, const Spec& spec)
    : layer_(load_recurrence(kit.weights.module(spec.name), spec.shape)),
      sigmoid_gate_(spec.sigmoid_gate),
      states_(kit.needs.add_state({spec.shape.state_floats(), spec.shape.channels()})),
      in_(kit.module(spec.name), kit.hidden_size,
          input_linears(kit.weights.module(spec.name), spec.shape), StoredMatrix::kStacked,
          {kit.input_norm}),
      gate_in_(kit.module(spec.name).at(WeightFormat::kF32), kit.hidden_size,
               gate_linears(kit.weights.module(spec.name), spec.shape)),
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
  const Tensor output = gated.slice_columns(0, width);
  const Tensor gate = gated.slice_columns(width, width);
  if (sigmoid_gate_) {
    step.backend().normalize_heads(output, {layer.shape.value_size, norm_});
    step.backend().activate(gate, {Nonlinearity::kSigmoid});
    step.backend().multiply(output, gate, {output});
    return out_(output, step);
  }
  step.backend().normalize_gated(output, norm_, gate, out_.input(step));
  return out_.branch();
}

}  // namespace tandem
