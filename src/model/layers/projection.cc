#include "model/layers/projection.h"

#include <algorithm>

#include "ops/hadamard.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

Matrix pack_in_order(const WeightLoader& weights, const StoredTensor& tensor,
                     std::span<const int> order) {
  if (order.empty()) return weights.pack_one({tensor});
  std::vector<float> row(tensor.columns);
  std::vector<float> values;
  for (int index = 0; index < tensor.rows; ++index) {
    read_floats(tensor, index, 0, row);
    for (const int column : order) values.push_back(row[column]);
  }
  StoredTensor reordered = stored_floats(values, tensor.rows, tensor.columns);
  reordered.name = tensor.name;
  return weights.pack_one({reordered});
}

int stored_outputs(const LinearSpec& linear) {
  return linear.rows.empty() ? linear.outputs : linear.stored_outputs;
}

// One adapter's updates to the linears of a matrix.
std::vector<LowRank> load_updates(const WeightLoader& weights, int adapter, int inputs,
                                  std::span<const LinearSpec> linears, bool gated,
                                  std::span<const int> input_order) {
  std::vector<LowRank> parts;
  int groups = 0;
  int first_output = 0;
  for (const LinearSpec& linear : linears) {
    if (const auto stored =
            weights.low_rank(adapter, linear.name, stored_outputs(linear), inputs)) {
      TensorViews views;
      const StoredLinear up{linear.rows.empty() ? stored->up
                                                : views.rows_of(stored->up, linear.rows)};
      parts.push_back(
          {.down = pack_in_order(weights, stored->down, input_order),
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

StoredLinear find_linear(const WeightLoader& weights, const LinearSpec& linear, int inputs,
                         TensorViews& views) {
  if (!linear.apart.empty() && weights.has_module(linear.apart))
    return find_linear(weights, {linear.apart, linear.outputs, linear.bias, linear.role}, inputs,
                       views);
  const int outputs = stored_outputs(linear);
  std::string name = linear.tensor.empty() ? linear.name + ".weight" : linear.tensor;
  // GGUF's converter has transposed it already.
  const bool by_output = linear.transposed && weights.has(name + "_by_output");
  if (by_output) name += "_by_output";
  StoredLinear stored{.weight = linear.transposed && !by_output
                                    ? views.transposed(weights.tensor(name, {inputs, outputs}))
                                    : weights.tensor(name, {outputs, inputs}),
                      .role = linear.role};
  if (linear.bias) stored.bias = weights.tensor(linear.name + ".bias", {outputs});
  if (linear.rows.empty()) return stored;
  stored.weight = views.rows_of(stored.weight, linear.rows);
  if (stored.bias) stored.bias = views.columns_of(*stored.bias, linear.rows);
  return stored;
}

Projection::Projection(const LayerKit& kit, int inputs, const std::vector<LinearSpec>& linears,
                       StoredMatrix::Layout layout, const InputHints& hints, Basis basis) {
  std::vector<StoredLinear> stored;
  stored.reserve(linears.size());
  TensorViews views;
  for (const LinearSpec& linear : linears)
    stored.push_back(find_linear(kit.weights, linear, inputs, views));
  std::vector<std::vector<float>> transformed;
  if (basis == Basis::kHadamard) {
    TANDEM_ASSERT(kit.weights.adapters() == 0);
    for (StoredLinear& linear : stored) {
      const StoredTensor plain = linear.weight;
      linear.weight =
          stored_floats(transformed.emplace_back(in_hadamard_basis(plain)), plain.rows, inputs);
      linear.weight.name = plain.name;
    }
  }
  const StoredMatrix source{
      .parts = stored, .layout = layout, .reorders_inputs = true, .hints = hints};
  matrix_ = kit.weights.pack(source);
  const std::span<const int> order = source.input_order(kit.weights.format());
  if (!order.empty()) {
    const std::vector<float> columns(order.begin(), order.end());
    input_order_ = kit.weights.load({stored_floats(columns, 1, inputs)});
    reordered_ = kit.activations("reordered", inputs);
  }

  const LayerKit wide = kit.at(at_least_int8(kit.weights.format()));
  int most_groups = 0;
  for (int adapter = 0; adapter < kit.weights.adapters(); ++adapter) {
    by_adapter_.push_back(load_updates(wide.weights, adapter, inputs, linears,
                                       layout == StoredMatrix::kGated, order));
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
  if (input_order_.size == 0) return step.backend().linear(x, matrix_, epilogue, updates);
  step.backend().reorder(x, input_order_, reordered_);
  step.backend().linear(reordered_.first_rows(x.rows), matrix_, epilogue, updates);
}

}  // namespace tandem
