#include "model/layers/projection.h"

#include <algorithm>

namespace tandem {
namespace {

// One adapter's updates to the linears of a matrix.
std::vector<LowRank> load_updates(const WeightLoader& weights, int adapter, int inputs,
                                  std::span<const LinearSpec> linears, bool gated) {
  std::vector<LowRank> parts;
  int groups = 0;
  int first_output = 0;
  for (const LinearSpec& linear : linears) {
    if (const auto stored = weights.low_rank(adapter, linear.name, linear.outputs, inputs)) {
      const StoredLinear up{stored->up};
      parts.push_back(
          {.down = weights.pack_one({stored->down}),
           .scale = static_cast<float>(stored->scale),
           .up = weights.pack({.parts = {&up, 1}, .blank_outputs = first_output % kPanel}),
           .first_panel = first_output / kPanel,
           .panel_step = gated ? 2 : 1,
           .first_group = groups});
      groups += parts.back().down.panels();
    }
    first_output += gated ? kPanel : linear.outputs;
  }
  return parts;
}

}  // namespace

Projection::Projection(const LayerKit& kit, int inputs, const std::vector<LinearSpec>& linears,
                       StoredMatrix::Layout layout) {
  std::vector<StoredLinear> stored;
  stored.reserve(linears.size());
  for (const auto& [name, outputs, bias] : linears) {
    stored.push_back(kit.weights.linear(name, outputs, inputs, bias));
  }
  matrix_ = kit.weights.pack({stored, layout});

  const LayerKit wide = kit.at(at_least_int8(kit.weights.format()));
  int most_groups = 0;
  for (int adapter = 0; adapter < kit.weights.adapters(); ++adapter) {
    by_adapter_.push_back(
        load_updates(wide.weights, adapter, inputs, linears, layout == StoredMatrix::kGated));
    for (const LowRank& part : by_adapter_.back()) {
      most_groups = std::max(most_groups, part.first_group + part.down.panels());
    }
  }
  if (most_groups > 0) reduced_ = wide.activations("reduced", most_groups * kGroup);
}

void Projection::operator()(const Activations& x, const Epilogue& epilogue,
                            StepContext& step) const {
  const LoraUpdates updates =
      reduced_.columns > 0 ? LoraUpdates{step.adapted_rows(by_adapter_), reduced_} : LoraUpdates{};
  step.backend().linear(x, matrix_, epilogue, updates);
}

}  // namespace tandem
