#include "checkpoint/gguf/module_names.h"

#include <fmt/core.h>

#include <charconv>

namespace tandem::gguf {
namespace {

constexpr std::pair<std::string_view, std::string_view> kUsualNames[] = {
    {"attn_norm", "input_layernorm"},
    {"attn_q_norm", "self_attn.q_norm"},
    {"attn_k_norm", "self_attn.k_norm"},
    {"attn_output", "self_attn.o_proj"},
    {"ffn_norm", "post_attention_layernorm"},
    {"post_attention_norm", "post_attention_layernorm"},
    {"ffn_gate", "mlp.gate_proj"},
    {"ffn_up", "mlp.up_proj"},
    {"ffn_down", "mlp.down_proj"},
    {"ffn_gate_inp", "mlp.gate"},
    {"ffn_gate_shexp", "mlp.shared_experts.gate_proj"},
    {"ffn_up_shexp", "mlp.shared_experts.up_proj"},
    {"ffn_down_shexp", "mlp.shared_experts.down_proj"},
    {"nextn.eh_proj", "eh_proj"},
    {"nextn.enorm", "enorm"},
    {"nextn.hnorm", "hnorm"},
    {"nextn.shared_head_norm", "shared_head.norm"},
    {"nextn.shared_head_head", "shared_head.head"},
    {"nextn.embed_tokens", "embed_tokens"}};

}  // namespace

ModuleNames::ModuleNames(const Architecture& architecture, Config config) {
  if (auto inner = config.section("text_config")) config = *inner;
  // GPT-2's keys are its own.
  const auto either = [&](std::string_view key, std::string_view other) {
    return config.required_integer(config.mentions(other) ? other : key);
  };
  layers = either("num_hidden_layers", "n_layer");
  heads = read_size(config, "num_attention_heads", 1);
  cache_heads = read_size(config, "num_key_value_heads", heads);
  head_size = read_size(config, "head_dim", either("hidden_size", "n_embd") / heads);

  outside["token_embd"] = {{"model.embed_tokens"}};
  outside["output_norm"] = {{"model.norm"}};
  outside["output"] = {{"lm_head"}};
  for (const auto& [in_file, own] : kUsualNames)
    in_layers[std::string(in_file)] = {{std::string(own)}};
  in_layers["exp_probs_b"] = {Module::parameter("mlp.gate.e_score_correction_bias")};
  name_attention(in_layers, std::int64_t{heads} * head_size, std::int64_t{cache_heads} * head_size);
  name_experts("mlp.", config.integer("moe_intermediate_size")
                           .value_or(config.integer("intermediate_size").value_or(0)));
  architecture.name_modules(*this, config);
}

// The family refuses far smaller ones.
int ModuleNames::read_size(Config& config, std::string_view key, int usual) {
  const int size = config.integer(key).value_or(usual);
  if (size > 1 << 20) config.refuse(key, "that is too large");
  return size;
}

void ModuleNames::name_attention(Table& table, std::int64_t queries, std::int64_t keys,
                                 const Shuffle& pairs) {
  table["attn_q"] = {{"self_attn.q_proj", 0, pairs}};
  table["attn_k"] = {{"self_attn.k_proj", 0, pairs}};
  table["attn_v"] = {{"self_attn.v_proj"}};
  table["attn_qkv"] = {{"self_attn.q_proj", queries, pairs},
                       {"self_attn.k_proj", keys, pairs},
                       {"self_attn.v_proj", keys}};
}

void ModuleNames::name_experts(const std::string& within, int size) {
  const auto each = [&](const std::string& part, int outputs) {
    return Module{
        .name = within + "experts.{}." + part + "_proj", .outputs = outputs, .of_experts = true};
  };
  for (const std::string part : {"gate", "up", "down"})
    in_layers["ffn_" + part + "_exps"] = {each(part, 0)};
  in_layers["ffn_gate_up_exps"] = {each("gate", size), each("up", size)};
}

void ModuleNames::add_one_to(std::initializer_list<std::string_view> norms) {
  for (const std::string_view norm : norms) {
    Table& table = outside.contains(norm) ? outside : in_layers;
    table.at(std::string(norm)).front().change = View::kAddedOne;
  }
}

ModuleNames::Modules ModuleNames::find(std::string_view stem) const {
  if (const auto found = outside.find(stem); found != outside.end()) return found->second;

  constexpr std::string_view kBlock = "blk.";
  if (!stem.starts_with(kBlock)) return {};
  int layer = -1;
  const char* end =
      std::from_chars(stem.data() + kBlock.size(), stem.data() + stem.size(), layer).ptr;
  const std::string_view name = stem.substr(end - stem.data());
  if (layer < 0 || !name.starts_with('.')) return {};

  const std::string prefix = layer >= layers && !mtp_prefix.empty()
                                 ? fmt::format("{}{}.", mtp_prefix, layer - layers)
                                 : fmt::format("{}{}.", layer_prefix, layer);
  Modules modules = find_in_layer(layer, name.substr(1));
  for (Module& module : modules)
    module.name = module.name.starts_with('/') ? module.name.substr(1) : prefix + module.name;
  return modules;
}

ModuleNames::Modules ModuleNames::find_in_layer(int layer, std::string_view name) const {
  if (const auto own = in_layer.find(layer); own != in_layer.end()) {
    if (const auto found = own->second.find(name); found != own->second.end()) return found->second;
  }
  if (const auto found = in_layers.find(name); found != in_layers.end()) return found->second;
  // The first files of Mixtral have a tensor for each expert.
  for (const std::string part : {"gate", "up", "down"}) {
    if (const std::string start = "ffn_" + part + "."; name.starts_with(start))
      return {{fmt::format("mlp.experts.{}.{}_proj", name.substr(start.size()), part)}};
  }
  return {};
}

}  // namespace tandem::gguf
