#include "model/layers/experts.h"

#include <algorithm>

namespace tandem {
namespace {

struct StoredExpert {
  std::array<StoredLinear, 2> gate_up;
  StoredLinear down;
};

LayerKit mixture_in(const LayerKit& layer, const Experts::Spec& spec) {
  return layer.module(spec.names.module.value_or(layer.weights.spelled("block_sparse_moe", "mlp")));
}

// One linear of every expert.
std::vector<StoredLinear> find_stack(const WeightLoader& weights, const Experts::Spec& spec,
                                     const std::string& name, int outputs, int inputs,
                                     TensorViews& views) {
  const int count = spec.routing.experts;
  const bool transposed = spec.transposed && !weights.has(name + "_blocks");
  std::vector<StoredLinear> linears;
  linears.reserve(count);
  for (const StoredTensor& matrix : transposed ? weights.stacked(name, count, inputs, outputs)
                                               : weights.stacked(name, count, outputs, inputs)) {
    linears.push_back({transposed ? views.transposed(matrix) : matrix});
  }
  if (!spec.linear_biases) return linears;
  const StoredTensor biases = weights.tensor(name + "_bias", {count, outputs});
  for (int i = 0; i < count; ++i) linears[i].bias = biases.slice_rows(i, 1);
  return linears;
}

std::vector<StoredExpert> find_fused(const LayerKit& kit, const Experts::Spec& spec,
                                     TensorViews& views) {
  const int size = spec.size;
  const auto gate_ups =
      find_stack(kit.weights, spec, spec.names.gate_up, 2 * size, kit.hidden_size, views);
  const auto downs = find_stack(kit.weights, spec, spec.names.down, kit.hidden_size, size, views);
  const auto half_of = [&](StoredLinear both, int half) {
    const std::vector rows{spec.interleaved ? RowRuns{half, 1, 2, size}
                                            : RowRuns{half * size, size}};
    both.weight = views.rows_of(both.weight, rows);
    if (both.bias) both.bias = views.columns_of(*both.bias, rows);
    return both;
  };
  std::vector<StoredExpert> experts;
  experts.reserve(downs.size());
  for (std::size_t i = 0; i < downs.size(); ++i)
    experts.push_back({{half_of(gate_ups[i], 0), half_of(gate_ups[i], 1)}, downs[i]});
  return experts;
}

std::vector<StoredExpert> find_separate(const LayerKit& kit, const Experts::Spec& spec) {
  const bool bias = spec.linear_biases;
  std::vector<StoredExpert> experts;
  for (int i = 0; i < spec.routing.experts; ++i) {
    const WeightLoader expert = kit.weights.module("experts." + std::to_string(i));
    experts.push_back(
        {{expert.linear(expert.spelled("w1", "gate_proj"), spec.size, kit.hidden_size, bias),
          expert.linear(expert.spelled("w3", "up_proj"), spec.size, kit.hidden_size, bias)},
         expert.linear(expert.spelled("w2", "down_proj"), kit.hidden_size, spec.size, bias)});
  }
  return experts;
}

Workspace& space_of_experts(const LayerKit& kit) {
  return kit.expert_space != nullptr ? *kit.expert_space : kit.space;
}

// Back ends multiply a layer's experts in one go, which takes one format.
bool are_alike(std::span<const StoredExpert> experts, WeightFormat asked) {
  const auto formats = [&](const StoredExpert& expert) {
    return std::pair(StoredMatrix{expert.gate_up, StoredMatrix::kGated}.shape(asked).format,
                     StoredMatrix{{&expert.down, 1}}.shape(asked).format);
  };
  return std::ranges::all_of(experts, [&](const StoredExpert& expert) {
    return formats(expert) == formats(experts.front());
  });
}

ExpertLayer load_experts(const LayerKit& kit, const Experts::Spec& spec,
                         std::span<const int> gate_up_panels, std::span<const int> down_panels) {
  TensorViews views;
  std::vector<StoredExpert> stored =
      kit.weights.has_module("experts.0") ? find_separate(kit, spec) : find_fused(kit, spec, views);
  for (auto& [gate_up, down] : stored)
    gate_up[0].role = gate_up[1].role = down.role = LinearRole::kRouted;
  const WeightFormat asked = kit.weights.format();
  const WeightLoader weights = kit.weights.on(space_of_experts(kit).backend())
                                   .at(are_alike(stored, asked) ? asked : WeightFormat::kInt8);
  ExpertLayer layer{.gating = spec.gating};
  for (const auto& [gate_up, down] : stored) {
    layer.experts.push_back({weights.pack({.parts = gate_up,
                                           .layout = StoredMatrix::kGated,
                                           .hints = {kit.input_norm},
                                           .chosen_panels = gate_up_panels}),
                             weights.pack({.parts = {&down, 1},
                                           .hints = {kit.input_norm, gate_up},
                                           .chosen_panels = down_panels})});
  }
  const Experts::Names& names = spec.names;
  const int count = spec.routing.experts;
  if (spec.biased) layer.bias = weights.vector(names.router + "." + names.choice_bias, count);
  if (!names.output_scales.empty())
    layer.output_scales = weights.vector(names.output_scales, count);
  return layer;
}

std::vector<LinearSpec> router_linears(const Experts::Spec& spec) {
  std::vector<LinearSpec> linears{{spec.names.router, spec.routing.experts, spec.linear_biases}};
  if (spec.shared_gate) linears.push_back({"shared_expert_gate", 1});
  return linears;
}

}  // namespace

Experts::Experts(const LayerKit& kit, const Spec& spec)
    : logit_scale_(spec.logit_scale),
      router_(mixture_in(kit, spec).at(WeightFormat::kF32), kit.hidden_size, router_linears(spec)),
      activated_columns_(kit.share.split(spec.size, kPanel)),
      outputs_(kit.share.split(kit.hidden_size, kPanel)),
      layer_(load_experts(mixture_in(kit, spec), spec, own_panels(activated_columns_, true),
                          own_panels(outputs_))),
      input_(kit.activations("input", kit.hidden_size)),
      exact_input_(kit.at(WeightFormat::kF32).activations("input", kit.hidden_size)),
      logits_(kit.space.tensor("router logits", router_.outputs())),
      scratch_(space_of_experts(kit).reserve(
          ExpertShape{spec.routing, kit.hidden_size, spec.size, input_.format})),
      per_row_(spec.routing.per_row) {
  if (kit.share.members() > 1)
    activated_ = kit.space.activations("experts", spec.size, kit.weights.format(), per_row_);
  if (kit.expert_space != nullptr) on_host_.emplace(kit, *kit.expert_space, router_.outputs());
  if (!spec.shared) return;
  GatedMlp::Spec shared = *spec.shared;
  const LayerKit holder = shared.name.empty() ? mixture_in(kit, spec) : kit;
  if (shared.name.empty()) shared.name = holder.weights.spelled("shared_expert", "shared_experts");
  shared_.emplace(holder, shared);
  shared_output_ = kit.space.tensor("shared output", kit.hidden_size);
}

Branch Experts::operator()(const Input& input, const Input& routed_by, StepContext& step) const {
  router_(routed_by.into(exact_input_, step), Store{.out = logits_, .scale = logit_scale_}, step);
  const Activations x = input.into(input_, step);
  if (shared_) step.store(shared_output_, (*shared_)(x, step));
  if (on_host_) on_host_->send_input(input, step);
  return {this};
}

void Experts::finish(StepContext& step, const Store& store) const {
  if (on_host_) return on_host_->run(step, logits_, shared_output_, layer_, scratch_, store);
  Backend& backend = step.backend();
  ExpertInputs inputs{step.rows_of(input_), logits_, shared_output_};
  if (activated_.columns == 0) return backend.experts(inputs, layer_, scratch_, store);

  ColumnExchange& columns = step.columns();
  const Activations activated = activated_.first_rows(step.rows() * per_row_);
  backend.activate_experts(inputs, layer_, scratch_, columns.own(activated, activated_columns_));
  columns.gather(activated, activated_columns_);
  if (shared_) inputs.shared = ColumnExchange::own(shared_output_, outputs_);
  backend.mix_experts(inputs, layer_, scratch_, activated,
                      {ColumnExchange::own(store.out, outputs_), store.add, store.scale});
  columns.gather(step.rows_of(store.out), outputs_);
}

}  // namespace tandem
