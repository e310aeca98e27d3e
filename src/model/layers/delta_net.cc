// Gated DeltaNet: a short convolution, then a matrix for each head that learns to map keys to
// values.

#include "kernels/delta_rule.h"
#include "model/layers/blocks.h"
#include "model/layers/projection.h"

namespace tandem {
namespace {

DeltaLayer load_layer(const WeightLoader& weights, const DeltaShape& shape,
                      const RecurrentStates& states) {
  return {shape, states,
          weights.transposed(weights.tensor("conv1d.weight", {shape.channels(), 1, shape.taps})),
          weights.vector("A_log", shape.value_heads), weights.vector("dt_bias", shape.value_heads)};
}

class DeltaNet final : public Mixer {
 public:
  DeltaNet(const BlockKit& kit, const DeltaShape& shape, const RecurrentStates& states)
      : layer_(load_layer(kit.weights, shape, states)),
        in_(kit, kit.model.hidden_size,
            {{"in_proj_qkv", shape.channels()}, {"in_proj_z", shape.value_width()}}),
        gate_in_(kit.at(Precision::kF32), kit.model.hidden_size,
                 {{"in_proj_b", shape.value_heads}, {"in_proj_a", shape.value_heads}}),
        norm_(kit.weights.norm("norm", shape.value_size, kit.model.norm_epsilon)),
        out_(kit, shape.value_width(), {{"out_proj", kit.model.hidden_size}}),
        input_(kit.input()),
        exact_input_(kit.at(Precision::kF32).input()),
        projected_(kit.space.tensor("projected", in_.outputs())),
        gates_(kit.space.tensor("gates", gate_in_.outputs())),
        mixed_(kit.operand("mixed", shape.value_width())) {}

  Tensor update_cache(const BlockInput& input, StepContext& step) const override {
    const DeltaShape& shape = layer_.shape;
    const Tensor gates = gate_in_(input.into(exact_input_), gates_, step);
    const Tensor projected = in_(input.into(input_), projected_, step);
    // A recurrence cannot be dealt out, so every member of a group runs all of it.
    RowExchange& exchange = step.exchange();
    const Tensor channels = exchange.gather(projected.slice_columns(0, shape.channels()));
    run_delta_rule(step.cpu(), layer_, step.state_changes(), channels, exchange.gather(gates));
    exchange.keep_own(channels);
    return projected.slice_columns(2 * shape.key_width(), 2 * shape.value_width());
  }

  // Each carried row is the recurrence's output, then its gate.
  void add_to(const Tensor& hidden, const Tensor& carried, StepContext& step) const override {
    const int width = layer_.shape.value_width();
    const Operand mixed = mixed_.first_rows(hidden.rows);
    normalize_gated(step.cpu(), carried.slice_columns(0, width), norm_,
                    carried.slice_columns(width, width), mixed);
    out_.add_to(hidden, mixed, step);
  }

 private:
  DeltaLayer layer_;
  Projection in_;
  Projection gate_in_;
  RmsNorm norm_;
  Projection out_;

  Operand input_;
  Operand exact_input_;
  Tensor projected_;
  Tensor gates_;
  Operand mixed_;
};

}  // namespace

std::unique_ptr<Mixer> make_delta_net(const BlockKit& kit, const DeltaShape& shape,
                                      const RecurrentStates& states) {
  return std::make_unique<DeltaNet>(kit.module("linear_attn"), shape, states);
}

}  // namespace tandem
