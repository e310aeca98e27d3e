#include "model/layers/experts.h"

#include <algorithm>

namespace tandem {
namespace {

struct StoredExpert {
  std::array<StoredLinear, 2> gate_up;
  StoredLinear down;
};

LayerKit mixture_in(const LayerKit& layer) {
  return layer.module(layer.weights.spelled("block_sparse_moe", "mlp"));
}

std::vector<StoredExpert> find_fused(const LayerKit& kit, const Experts::Spec& spec) {
  const int count = spec.routing.experts;
  const int size = spec.size;
  const auto gate_ups = kit.weights.stacked(spec.names.gate_up, count, 2 * size, kit.hidden_size);
  const auto downs = kit.weights.stacked(spec.names.down, count, kit.hidden_size, size);
  std::vector<StoredExpert> experts;
  experts.reserve(count);
  for (int i = 0; i < count; ++i) {
    experts.push_back(
        {{{{gate_ups[i].slice_rows(0, size)}, {gate_ups[i].slice_rows(size, size)}}}, {downs[i]}});
  }
  return experts;
}

std::vector<StoredExpert> find_separate(const LayerKit& kit, const Experts::Spec& spec) {
  std::vector<StoredExpert> experts;
  for (int i = 0; i < spec.routing.experts; ++i) {
    const WeightLoader expert = kit.weights.module("experts." + std::to_string(i));
    experts.push_back(
        {{expert.linear(expert.spelled("w1", "gate_proj"), spec.size, kit.hidden_size),
          expert.linear(expert.spelled("w3", "up_proj"), spec.size, kit.hidden_size)},
         expert.linear(expert.spelled("w2", "down_proj"), kit.hidden_size, spec.size)});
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

ExpertLayer load_experts(const LayerKit& kit, const Experts::Spec& spec) {
  const auto find = kit.weights.has_module("experts.0") ? find_separate : find_fused;
  std::vector<StoredExpert> stored = find(kit, spec);
  for (auto& [gate_up, down] : stored)
    gate_up[0].role = gate_up[1].role = down.role = LinearRole::kRouted;
  const WeightFormat asked = kit.weights.format();
  const WeightLoader weights = kit.weights.on(space_of_experts(kit).backend())
                                   .at(are_alike(stored, asked) ? asked : WeightFormat::kInt8);
  ExpertLayer layer;
  for (const auto& [gate_up, down] : stored) {
    layer.experts.push_back(
        {weights.pack(
             {.parts = gate_up, .layout = StoredMatrix::kGated, .hints = {kit.input_norm}}),
         weights.pack({.parts = {&down, 1}, .hints = {kit.input_norm, gate_up}})});
  }
  if (spec.biased) {
    layer.bias =
        weights.vector(spec.names.router + ".e_score_correction_bias", spec.routing.experts);
  }
  return layer;
}

std::vector<LinearSpec> router_linears(const Experts::Spec& spec) {
  std::vector<LinearSpec> linears{{spec.names.router, spec.routing.experts}};
  if (spec.shared_gate) linears.push_back({"shared_expert_gate", 1});
  return linears;
}

}  // namespace

Experts::Experts(const LayerKit& kit, const Spec& spec)
    : router_(mixture_in(kit).at(WeightFormat::kF32), kit.hidden_size, router_linears(spec)),
      layer_(load_experts(mixture_in(kit), spec)),
      input_(kit.activations("input", kit.hidden_size)),
      exact_input_(kit.at(WeightFormat::kF32).activations("input", kit.hidden_size)),
      logits_(kit.space.tensor("router logits", router_.outputs())),
      scratch_(space_of_experts(kit).reserve(
          ExpertShape{spec.routing, kit.hidden_size, spec.size, input_.format})) {
  if (kit.expert_space != nullptr) on_host_.emplace(kit, *kit.expert_space, router_.outputs());
  if (spec.shared_size == 0) return;
  const LayerKit own = mixture_in(kit);
  shared_.emplace(own, GatedMlp::Spec{spec.shared_size, spec.shared_bias,
                                      own.weights.spelled("shared_expert", "shared_experts")});
  shared_output_ = kit.space.tensor("shared output", kit.hidden_size);
}

Branch Experts::operator()(const Input& input, StepContext& step) const {
  router_.into(logits_, input.into(exact_input_, step), step);
  const Activations x = input.into(input_, step);
  if (shared_) step.store(shared_output_, (*shared_)(x, step));
  if (on_host_) on_host_->send_input(input, step);
  return {this};
}

void Experts::finish(StepContext& step, const Store& store) const {
  if (on_host_) return on_host_->run(step, logits_, shared_output_, layer_, scratch_, store);
  step.backend().experts({step.rows_of(input_), logits_, shared_output_}, layer_, scratch_, store);
}

}  // namespace tandem
