#include "model/layers/delta_net.h"

#include <algorithm>
#include <numeric>

namespace tandem {
namespace {

// So that each of the input's parts is whole panels.
Split split_key_heads(const TensorShare& share, const DeltaShape& shape) {
  const int grain =
      std::max(panel_grain(shape.key_size), panel_grain(shape.value_width() / shape.key_heads));
  return share.split(shape.key_heads, shape.key_heads % grain == 0 ? grain : shape.key_heads);
}

// The queries, keys, values and output gates of some key heads. None if the heads are not split.
std::vector<Interval> own_channels(const DeltaShape& shape, const Split& key_heads) {
  if (key_heads.is_whole()) return {};
  const Interval keys = key_heads.own * shape.key_size;
  const Interval values = key_heads.own * (shape.value_width() / shape.key_heads);
  return {keys, keys + shape.key_column(), values + shape.value_column(),
          values + shape.channels()};
}

DeltaLayer load_recurrence(const WeightLoader& weights, const DeltaShape& shape,
                           const Split& key_heads, Interval value_heads) {
  DeltaShape own = shape;
  own.key_heads = key_heads.own.size();
  own.value_heads = value_heads.size();
  StoredTensor filters = weights.tensor("conv1d.weight", {shape.channels(), 1, shape.kernel_size});
  std::vector<RowRuns> channels;
  for (const Interval run : own_channels(shape, key_heads)) {
    if (run.first < shape.channels()) channels.push_back({run.first, run.size()});
  }
  TensorViews views;
  if (!channels.empty()) filters = views.rows_of(filters, channels);
  const auto by_head = [&](const std::string& name) {
    return Vector{weights.vector(name, shape.value_heads).data + value_heads.first,
                  own.value_heads};
  };
  return {own, {}, weights.load({filters}), by_head("A_log"), by_head("dt_bias")};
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
    : key_heads_(split_key_heads(kit.share, spec.shape)),
      value_heads_(key_heads_ * (spec.shape.value_heads / spec.shape.key_heads)),
      outputs_(value_heads_ * spec.shape.value_size),
      layer_(
          load_recurrence(kit.weights.module(spec.name), spec.shape, key_heads_, value_heads_.own)),
      sigmoid_gate_(spec.sigmoid_gate),
      states_(kit.needs.add_state({layer_.shape.state_floats(), layer_.shape.channels()})),
      in_(kit.module(spec.name), kit.hidden_size,
          input_linears(kit.weights.module(spec.name), spec.shape), StoredMatrix::kStacked,
          {kit.input_norm}, Basis::kPlain, own_channels(spec.shape, key_heads_)),
      gate_in_(kit.module(spec.name).at(WeightFormat::kF32), kit.hidden_size,
               gate_linears(kit.weights.module(spec.name), spec.shape)),
      norm_(load_norm(kit.weights.module(spec.name), "norm", spec.shape.value_size, spec.norm)),
      out_(kit.module(spec.name), "out_proj", spec.shape.value_width(), false),
      input_(kit.activations("input", kit.hidden_size)),
      exact_input_(kit.at(WeightFormat::kF32).activations("input", kit.hidden_size)),
      projected_(kit.space.tensor("projected", in_.outputs())),
      gates_(kit.space.tensor("gates", gate_in_.outputs())),
      own_gates_(key_heads_.is_whole()
                     ? gates_
                     : kit.space.tensor("own gates", 2 * value_heads_.own.size())) {}

// They are too few to make panels by head.
Tensor DeltaNet::own_gates(const Input& input, StepContext& step) const {
  const Tensor all = gate_in_.into(gates_, input.into(exact_input_, step), step);
  if (key_heads_.is_whole()) return all;
  const int heads = value_heads_.own.size();
  for (const int half : {0, 1}) {
    step.copy(own_gates_.slice_columns(half * heads, heads),
              all.slice_columns(half * all.columns / 2 + value_heads_.own.first, heads));
  }
  return step.rows_of(own_gates_);
}

Branch DeltaNet::operator()(const Input& input, StepContext& step) const {
  DeltaLayer layer = layer_;
  layer.states = step.states(states_);
  const Tensor gates = own_gates(input, step);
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
    Input{output}.into(out_.input(outputs_, step), step);
  } else {
    step.backend().normalize_gated(output, norm_, gate, out_.input(outputs_, step));
  }
  return out_.branch(outputs_, step);
}

}  // namespace tandem
