#include "model/layers/projection.h"

#include <algorithm>

#include "model/formats.h"

namespace tandem {
namespace {

Matrix pack(const WeightLoader& weights, int inputs, std::span<const LinearSpec> linears) {
  std::vector<StoredLinear> stored;
  for (const auto& [name, outputs, bias] : linears) {
    stored.push_back(weights.linear(name, outputs, inputs, bias));
  }
  return weights.pack(stored);
}

}  // namespace

Adaptation::Adaptation(const BlockKit& kit, int inputs, std::span<const LinearSpec> linears,
                       Layout layout) {
  const BlockKit wide = kit.at(at_least_int8(kit.weights.precision()));
  const bool alternating = layout == Layout::kAlternating;
  int most_groups = 0;
  for (int adapter = 0; adapter < kit.weights.adapters(); ++adapter) {
    std::vector<LowRank>& parts = by_adapter_.emplace_back();
    int groups = 0;
    int first_output = 0;
    for (const LinearSpec& linear : linears) {
      if (const auto stored = kit.weights.low_rank(adapter, linear.name, linear.outputs, inputs)) {
        parts.push_back({.down = wide.weights.pack({stored->down}),
                         .scale = static_cast<float>(stored->scale),
                         .up = wide.weights.pack({stored->up}, first_output % kPanel),
                         .first_panel = first_output / kPanel,
                         .panel_step = alternating ? 2 : 1,
                         .first_group = groups});
        groups += parts.back().down.panels();
      }
      first_output += alternating ? kPanel : linear.outputs;
    }
    most_groups = std::max(most_groups, groups);
  }
  if (most_groups > 0) reduced_ = wide.operand("reduced", most_groups * kGroup);
}

Updates Adaptation::prepare(const Operand& x, StepContext& step) const {
  if (reduced_.columns == 0) return {};
  const Updates updates{step.adapted_rows(by_adapter_), reduced_};
  updates.reduce(step.cpu(), x);
  return updates;
}

Projection::Projection(const BlockKit& kit, int inputs, const std::vector<LinearSpec>& linears)
    : matrix_(pack(kit.weights, inputs, linears)),
      adaptation_(kit, inputs, linears, Adaptation::Layout::kInSequence) {}

Tensor Projection::operator()(const Operand& x, const Tensor& room, StepContext& step,
                              const Sequel* sequel) const {
  const Tensor out = room.first_rows(x.rows);
  linear(step.cpu(), x, matrix_, out, adaptation_.prepare(x, step), sequel);
  return out;
}

void Projection::add_to(const Tensor& out, const Operand& x, StepContext& step) const {
  add_linear(step.cpu(), x, matrix_, out, adaptation_.prepare(x, step));
}

GatedProjection::GatedProjection(const BlockKit& kit, int inputs, int outputs, bool bias)
    : matrix_(kit.weights.pack_gated(kit.weights.linear("gate_proj", outputs, inputs, bias),
                                     kit.weights.linear("up_proj", outputs, inputs, bias))),
      adaptation_(kit, inputs,
                  std::vector<LinearSpec>{{"gate_proj", outputs}, {"up_proj", outputs}},
                  Adaptation::Layout::kAlternating),
      activated_(kit.operand("activated", outputs)) {}

Operand GatedProjection::operator()(const Operand& x, StepContext& step) const {
  const Operand out = activated_.first_rows(x.rows);
  gated_linear(step.cpu(), x, matrix_, out, adaptation_.prepare(x, step));
  return out;
}

}  // namespace tandem
