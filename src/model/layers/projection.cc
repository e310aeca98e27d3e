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

// Of an update that goes onto some of a matrix's panels, what goes onto the chosen ones.
struct ChosenUpdate {
  int first_panel = 0;  // among those
  std::vector<int> panels;
};

ChosenUpdate choose_update(Interval updated, int step, std::span<const int> chosen) {
  if (chosen.empty()) return {updated.first};
  ChosenUpdate update;
  for (int index = 0; index < std::ssize(chosen); ++index) {
    const int offset = chosen[index] - updated.first;
    if (offset < 0 || chosen[index] >= updated.end || offset % step != 0) continue;
    if (update.panels.empty()) update.first_panel = index;
    update.panels.push_back(offset / step);
  }
  return update;
}

// One adapter's updates to the linears of a matrix.
std::vector<LowRank> load_updates(const WeightLoader& weights, int adapter, int inputs,
                                  std::span<const LinearSpec> linears, bool gated,
                                  std::span<const int> input_order,
                                  std::span<const int> chosen_panels) {
  std::vector<LowRank> parts;
  const int step = gated ? 2 : 1;
  int groups = 0;
  for (int next_output = 0; const LinearSpec& linear : linears) {
    const int first_output = next_output;
    next_output += gated ? kPanel : linear.outputs;
    const auto stored = weights.low_rank(adapter, linear.name, stored_outputs(linear), inputs);
    if (!stored) continue;
    const int blank = first_output % kPanel;
    const Interval updated =
        Interval{0, step * divide_up(blank + linear.outputs, kPanel)} + first_output / kPanel;
    const ChosenUpdate own = choose_update(updated, step, chosen_panels);
    if (!chosen_panels.empty() && own.panels.empty()) continue;
    TensorViews views;
    const StoredLinear up{linear.rows.empty() ? stored->up
                                              : views.rows_of(stored->up, linear.rows)};
    parts.push_back({.down = pack_in_order(weights, stored->down, input_order),
                     .scale = static_cast<float>(stored->scale),
                     .up = weights.pack(
                         {.parts = {&up, 1}, .blank_outputs = blank, .chosen_panels = own.panels}),
                     .first_panel = own.first_panel,
                     .panel_step = step,
                     .first_group = groups});
    groups += parts.back().down.panels();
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
                       StoredMatrix::Layout layout, const InputHints& hints, Basis basis,
                       std::span<const Interval> own_outputs) {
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
  StoredMatrix source{.parts = stored, .layout = layout, .reorders_inputs = true, .hints = hints};
  const std::vector<int> panels = split_among(kit.share, source, own_outputs);
  source.chosen_panels = panels;
  matrix_ = kit.weights.pack(source);
  if (!own_outputs.empty()) outputs_ = matrix_.outputs;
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
                                       layout == StoredMatrix::kGated, order, panels));
    for (const LowRank& part : by_adapter_.back()) {
      most_groups = std::max(most_groups, part.first_group + part.down.panels());
    }
  }
  if (most_groups > 0) reduced_ = wide.activations("reduced", most_groups * kGroup);
}

std::vector<int> Projection::split_among(const TensorShare& share, const StoredMatrix& source,
                                         std::span<const Interval> own_outputs) {
  const Matrix whole = source.shape(WeightFormat::kF32);
  outputs_ = whole.outputs;
  if (own_outputs.empty()) {
    const bool gated = source.layout == StoredMatrix::kGated;
    split_ = share.split_outputs(gated ? source.parts.front().weight.rows : outputs_, whole.inputs);
    return own_panels(split_, gated);
  }
  std::vector<int> panels;
  for (const Interval outputs : own_outputs) add_panels(panels, outputs);
  if (std::ssize(panels) == whole.panels()) panels.clear();
  return panels;
}

void Projection::operator()(const Activations& x, const Epilogue& epilogue,
                            StepContext& step) const {
  if (split_.is_whole()) return multiply(x, epilogue, step);
  ColumnExchange& columns = step.columns();
  const auto multiply_and_gather = [&](auto own) {
    const auto all = own.out.first_rows(x.rows);
    own.out = columns.own(all, split_);
    multiply(x, own, step);
    columns.gather(all, split_);
  };
  std::visit(
      [&]<typename Ending>(Ending ending) {
        if constexpr (std::is_same_v<Ending, RotateAndCache>) {
          // A head may lie on two members.
          multiply_and_gather(Store{ending.out});
          ending.out.rows = x.rows;
          step.backend().rotate_and_cache(ending);
        } else {
          multiply_and_gather(ending);
        }
      },
      epilogue);
}

void Projection::multiply(const Activations& x, const Epilogue& epilogue, StepContext& step) const {
  const LoraUpdates updates =
      reduced_.columns > 0 ? LoraUpdates{step.adapted_rows(by_adapter_), reduced_} : LoraUpdates{};
  if (input_order_.size == 0) return step.backend().linear(x, matrix_, epilogue, updates);
  step.backend().reorder(x, input_order_, reordered_);
  step.backend().linear(reordered_.first_rows(x.rows), matrix_, epilogue, updates);
}

}  // namespace tandem
