#include "model/layers/mamba.h"

namespace tandem {
namespace {

DeltaLayer load_scan(const WeightLoader& weights, const Mamba::Spec& spec) {
  const DeltaShape& shape = spec.shape;
  return {shape,
          {},
          weights.load({weights.tensor("conv1d.weight", {shape.channels(), 1, shape.kernel_size})}),
          weights.vector("A_log", shape.value_heads),
          weights.vector("dt_bias", shape.value_heads),
          spec.filter_bias ? weights.vector("conv1d.bias", shape.channels()) : Vector(),
          weights.vector("D", shape.value_heads)};
}

int scanned_width(const DeltaShape& shape) { return shape.channels() + 2 * shape.value_heads; }

}  // namespace

Mamba::Mamba(const LayerKit& kit, const Spec& spec)
    : layer_(load_scan(kit.weights.module(spec.name), spec)),
      states_(kit.needs.add_state({spec.shape.state_floats(), scanned_width(spec.shape)})),
      in_(kit.module(spec.name), kit.hidden_size,
          {{"in_proj", spec.shape.value_width() + spec.shape.channels() + spec.shape.value_heads,
            spec.linear_bias}},
          StoredMatrix::kStacked, {kit.input_norm}),
      norm_(load_norm(kit.weights.module(spec.name), "norm", spec.shape.value_width(), spec.norm)),
      out_(kit.module(spec.name), "out_proj", spec.shape.value_width(), spec.linear_bias),
      input_(kit.activations("input", kit.hidden_size)),
      projected_(kit.space.tensor("projected", in_.outputs() + spec.shape.value_heads)) {}

Branch Mamba::operator()(const Input& input, StepContext& step) const {
  Backend& backend = step.backend();
  DeltaLayer layer = layer_;
  layer.states = step.states(states_);
  const DeltaShape& shape = layer.shape;
  const int width = shape.value_width();
  in_.into(projected_.slice_columns(0, in_.outputs()), input.into(input_, step), step);
  // A recurrence cannot be dealt out, so every member of a group runs all of it.
  const Tensor scanned =
      step.exchange().gather(step.rows_of(projected_).slice_columns(width, scanned_width(shape)));
  backend.delta_rule(scanned.slice_columns(0, shape.channels()),
                     scanned.slice_columns(shape.channels(), 2 * shape.value_heads), layer,
                     step.state_changes());
  step.exchange().keep_own(scanned);

  const Tensor gated = step.finish_update(projected_.slice_columns(0, 2 * width));
  const Tensor gate = gated.slice_columns(0, width);
  const Tensor output = gated.slice_columns(width, width);
  backend.activate(gate, {Nonlinearity::kSilu});
  backend.multiply(output, gate, {output});
  backend.normalize_heads(output, {width / shape.key_heads, norm_});
  return out_(output, step);
}

}  // namespace tandem
