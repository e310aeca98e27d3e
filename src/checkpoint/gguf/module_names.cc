#include "checkpoint/gguf/module_names.h"

#include <fmt/core.h>

#include <charconv>

namespace tandem::gguf {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr Renaming kAttentionNames[] = {{"attn_v", "v_proj"},
                                        {"attn_output", "o_proj"},
                                        {"attn_q_a", "q_a_proj"},
                                        {"attn_q_a_norm", "q_a_layernorm"},
                                        {"attn_q_b", "q_b_proj"},
                                        {"attn_kv_a_mqa", "kv_a_proj_with_mqa"},
                                        {"attn_kv_a_norm", "kv_a_layernorm"},
                                        {"attn_kv_b", "kv_b_proj"},
                                        {"attn_k_b", "k_b_proj"},
                                        {"attn_v_b", "v_b_proj"}};

struct MtpName {
  std::string_view in_file;
  std::string_view deepseek;  // within the layer
  std::string_view qwen;
};

constexpr MtpName kMtpNames[] = {{"nextn.eh_proj", "eh_proj", "mtp.fc"},
                                 {"nextn.enorm", "enorm", "mtp.pre_fc_norm_embedding"},
                                 {"nextn.hnorm", "hnorm", "mtp.pre_fc_norm_hidden"},
                                 {"nextn.shared_head_norm", "shared_head.norm", "mtp.norm"},
                                 {"nextn.shared_head_head", "shared_head.head", "mtp.lm_head"},
                                 {"nextn.embed_tokens", "embed_tokens", "mtp.embed_tokens"}};

// So that products of three fit 64 bits. The family refuses far smaller ones.
int read_size(Config& config, std::string_view key, int usual) {
  const int size = config.integer(key).value_or(usual);
  if (size > 1 << 20) config.refuse(key, "that is too large");
  return size;
}

std::vector<Module> within(const std::string& prefix, std::vector<Module> modules) {
  for (Module& module : modules) module.name.insert(0, prefix);
  return modules;
}

}  // namespace

ModuleNames::ModuleNames(const Architecture& architecture, Config config)
    : architecture_(architecture) {
  if (auto inner = config.section("text_config")) config = *inner;
  layers_ = config.required_integer("num_hidden_layers");
  heads_ = read_size(config, "num_attention_heads", 1);
  cache_heads_ = read_size(config, "num_key_value_heads", heads_);
  head_size_ = read_size(config, "head_dim", config.required_integer("hidden_size") / heads_);
  expert_size_ = config.integer("moe_intermediate_size")
                     .value_or(config.integer("intermediate_size").value_or(0));
  if (!is_hybrid()) return;
  layer_types_ = config.texts("layer_types").value_or(std::vector<std::string>());
  attention_interval_ = config.integer("full_attention_interval").value_or(4);
  key_heads_ = read_size(config, "linear_num_key_heads", 16);
  value_heads_ = read_size(config, "linear_num_value_heads", 32);
  key_size_ = read_size(config, "linear_key_head_dim", 128);
  value_size_ = read_size(config, "linear_value_head_dim", 128);
}

bool ModuleNames::is_recurrent(int layer) const {
  if (!is_hybrid() || layer >= layers_) return false;
  if (layer < std::ssize(layer_types_)) return layer_types_[layer] == "linear_attention";
  return (layer + 1) % attention_interval_ != 0;
}

Module ModuleNames::norm(std::string name) const {
  return {.name = std::move(name), .change = is_hybrid() ? View::kAddedOne : View::kNone};
}

std::vector<Module> ModuleNames::find(std::string_view stem) const {
  if (stem == "token_embd") return {{"model.embed_tokens"}};
  if (stem == "output") return {{"lm_head"}};
  if (stem == "output_norm") return {norm("model.norm")};

  constexpr std::string_view kBlock = "blk.";
  if (!stem.starts_with(kBlock)) return {};
  int layer = -1;
  const char* end =
      std::from_chars(stem.data() + kBlock.size(), stem.data() + stem.size(), layer).ptr;
  std::string_view name = stem.substr(end - stem.data());
  if (layer < 0 || !name.starts_with('.')) return {};
  name.remove_prefix(1);

  const std::string prefix = is_hybrid() && layer >= layers_
                                 ? fmt::format("mtp.layers.{}.", layer - layers_)
                                 : fmt::format("model.layers.{}.", layer);
  for (const auto& [in_file, deepseek, qwen] : kMtpNames) {
    if (name != in_file || layer < layers_) continue;
    if (!is_hybrid() || layer > layers_) return within(prefix, {{std::string(deepseek)}});
    return {name.ends_with("norm") ? norm(std::string(qwen)) : Module{std::string(qwen)}};
  }
  return within(prefix, find_in_layer(layer, name));
}

std::vector<Module> ModuleNames::find_in_layer(int layer, std::string_view name) const {
  if (name == "attn_norm") return {norm("input_layernorm")};
  if (name == (is_hybrid() ? "post_attention_norm" : "ffn_norm"))
    return {norm("post_attention_layernorm")};
  if (name.starts_with("ffn_") || name == "exp_probs_b")
    return within("mlp.", find_in_feed_forward(name));
  return is_recurrent(layer) ? within("linear_attn.", find_in_delta_net(name))
                             : within("self_attn.", find_in_attention(name));
}

std::vector<Module> ModuleNames::find_in_attention(std::string_view name) const {
  const Shuffle pairs =
      architecture_.interleaves_rope_pairs() ? Shuffle{2, head_size_ / 2} : Shuffle{};
  if (name == "attn_q") return {{"q_proj", 0, pairs}};
  if (name == "attn_k") return {{"k_proj", 0, pairs}};
  if (name == "attn_qkv") {
    // Qwen3.5's queries come with their gates.
    const std::int64_t queries = std::int64_t{heads_} * head_size_ * (is_hybrid() ? 2 : 1);
    const std::int64_t keys = std::int64_t{cache_heads_} * head_size_;
    return {{"q_proj", queries, pairs}, {"k_proj", keys, pairs}, {"v_proj", keys}};
  }
  if (name == "attn_q_norm") return {norm("q_norm")};
  if (name == "attn_k_norm") return {norm("k_norm")};
  for (const auto& [in_file, own] : kAttentionNames) {
    if (name == in_file) return {{std::string(own)}};
  }
  return {};
}

// The model has the value heads of one key head together. The file has them take turns.
std::vector<Module> ModuleNames::find_in_delta_net(std::string_view name) const {
  const Shuffle heads{key_heads_, value_heads_ / key_heads_};
  const Shuffle values{heads.outer, heads.inner, value_size_};
  const Shuffle channels{heads.outer, heads.inner, value_size_,
                         std::int64_t{2} * key_heads_ * key_size_};
  const std::int64_t width = std::int64_t{value_heads_} * value_size_;
  const Module qkv{"in_proj_qkv", channels.first + width, channels};
  const Module gate{"in_proj_z", width, values};
  const Module beta{"in_proj_b", value_heads_, heads};
  const Module alpha{"in_proj_a", value_heads_, heads};
  if (name == "attn_qkv") return {qkv};
  if (name == "attn_gate") return {gate};
  if (name == "attn_qkv_gate") return {qkv, gate};
  if (name == "ssm_beta") return {beta};
  if (name == "ssm_alpha") return {alpha};
  if (name == "ssm_beta_alpha") return {beta, alpha};
  if (name == "ssm_conv1d") return {{"conv1d", 0, channels}};
  if (name == "ssm_norm") return {{"norm"}};
  if (name == "ssm_out") return {{.name = "out_proj", .input_shuffle = values}};
  if (name == "ssm_dt") return {{.name = "dt_bias", .output_shuffle = heads, .is_parameter = true}};
  if (name == "ssm_a")
    return {{.name = "A_log",
             .output_shuffle = heads,
             .change = View::kNegatedExp,
             .is_parameter = true}};
  return {};
}

std::vector<Module> ModuleNames::find_in_feed_forward(std::string_view name) const {
  if (name == "ffn_gate_inp")
    return {{architecture_.kind == Architecture::kGranite ? "router.layer" : "gate"}};
  if (name == "ffn_gate_inp_shexp") return {{"shared_expert_gate"}};
  if (name == "exp_probs_b")
    return {{.name = "gate.e_score_correction_bias", .is_parameter = true}};
  const auto of_experts = [](const std::string& part, std::int64_t outputs) {
    return Module{.name = "experts.{}." + part + "_proj", .outputs = outputs, .of_experts = true};
  };
  if (name == "ffn_gate_up_exps")
    return {of_experts("gate", expert_size_), of_experts("up", expert_size_)};
  for (const std::string part : {"gate", "up", "down"}) {
    if (name == "ffn_" + part) return {{part + "_proj"}};
    if (name == "ffn_" + part + "_exps") return {of_experts(part, 0)};
    // The first files of Mixtral have a tensor for each expert.
    if (const std::string start = "ffn_" + part + "."; name.starts_with(start))
      return {{fmt::format("experts.{}.{}_proj", name.substr(start.size()), part)}};
    if (name == "ffn_" + part + "_shexp") {
      return {{(is_hybrid() ? "shared_expert." : "shared_experts.") + part + "_proj"}};
    }
  }
  return {};
}

}  // namespace tandem::gguf
