#include <algorithm>

#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {
namespace {

// Empty if the interval says it. Ollama's files give such layers no key heads.
std::vector<bool> list_recurrent_layers(const ConfigMaker& file) {
  std::vector<bool> layers = file.flags_by_layer("attention.head_count_kv");
  layers.flip();
  return std::ranges::count(layers, true) > 0 ? layers
                                              : file.flags_by_layer("attention.recurrent_layers");
}

void describe_delta_hybrid(ConfigMaker& file) {
  file.add_decoder();
  file["linear_conv_kernel_dim"] = file.required("ssm.conv_kernel");
  file["linear_num_key_heads"] = file.required("ssm.group_count");
  file["linear_num_value_heads"] = file.required("ssm.time_step_rank");
  file["linear_key_head_dim"] = file.required("ssm.state_size");
  file["linear_value_head_dim"] =
      file.required("ssm.inner_size") / file.required("ssm.time_step_rank");
  file["full_attention_interval"] = file.count("full_attention_interval", 4);
  file.add_layer_types(list_recurrent_layers(file), "linear_attention", "full_attention");
  file["mtp_num_hidden_layers"] = file.count("nextn_predict_layers");
  file.add_rope(file.head_size());
  if (!file.has_experts()) return;
  file["moe_intermediate_size"] = file.expert_size();
  file["shared_expert_intermediate_size"] = file.required("expert_shared_feed_forward_length");
}

// The model has the value heads of one key head together. If `tiled`, the file has them take turns.
void name_delta_net(ModuleNames& names, Config& config, bool tiled) {
  const int key_heads = ModuleNames::read_size(config, "linear_num_key_heads", 16);
  const int value_heads = ModuleNames::read_size(config, "linear_num_value_heads", 32);
  const int key_size = ModuleNames::read_size(config, "linear_key_head_dim", 128);
  const int value_size = ModuleNames::read_size(config, "linear_value_head_dim", 128);
  const Shuffle heads{tiled ? key_heads : 1, value_heads / key_heads};
  const Shuffle values{heads.outer, heads.inner, value_size};
  const Shuffle channels{heads.outer, heads.inner, value_size,
                         std::int64_t{2} * key_heads * key_size};
  const std::int64_t width = std::int64_t{value_heads} * value_size;
  const Module qkv{"linear_attn.in_proj_qkv", channels.first + width, channels};
  const Module gate{"linear_attn.in_proj_z", width, values};
  Module beta{"linear_attn.in_proj_b", value_heads, heads};
  Module alpha{"linear_attn.in_proj_a", value_heads, heads};

  ModuleNames::Table& table = names.in_layers;
  table["attn_gate"] = {gate};
  table["attn_qkv_gate"] = {qkv, gate};
  table["ssm_beta"] = {beta};
  table["ssm_alpha"] = {alpha};
  table["ssm_beta_alpha"] = {beta, alpha};
  table["ssm_conv1d"] = {{"linear_attn.conv1d", 0, channels}};
  table["ssm_norm"] = {{"linear_attn.norm"}};
  table["ssm_out"] = {{.name = "linear_attn.out_proj", .input_shuffle = values}};
  table["ssm_dt"] = {Module::parameter("linear_attn.dt_bias")};
  table["ssm_a"] = {Module::parameter("linear_attn.A_log", View::kNegatedExp)};
  table["ssm_dt"].front().output_shuffle = table["ssm_a"].front().output_shuffle = heads;
  // Qwen3-Next's, which are grouped by key head. Older files leave both fused.
  beta.turn = alpha.turn = heads.inner;
  table["ssm_ba"] = {beta, alpha};
  table["ssm_in"] = {{"linear_attn.in_proj_qkvz"}};

  const auto types = config.texts("layer_types").value_or(std::vector<std::string>());
  const int interval = config.integer("full_attention_interval").value_or(4);
  for (int layer = 0; layer < names.layers; ++layer) {
    if (layer < std::ssize(types) ? types[layer] == "linear_attention"
                                  : (layer + 1) % interval != 0)
      names.in_layer[layer]["attn_qkv"] = {qkv};
  }
}

// Its heads' sizes are the primes from the first on.
void add_ngram_table(ConfigMaker& file) {
  const Metadata& metadata = file.files().metadata();
  const std::vector<double> layers = metadata.numbers(file.key("ple.layers"));
  if (layers.size() != 1 || layers.front() < 0 || layers.front() >= file.layers())
    file.refuse("ple.layers", "it must list one of the layers");
  const std::vector<std::int64_t> sizes = metadata.long_integers(file.key("ple.head_vocab_sizes"));
  const Tensor* table = file.files().find("per_layer_token_embd.weight");
  if (sizes.empty() || table == nullptr)
    file.refuse("ple.head_vocab_sizes", "it must describe per_layer_token_embd.weight");
  file["ple_layer_ids"] = {static_cast<int>(layers.front()) + 1};
  file["ngram_size"] = file.required("ple.ngram_size");
  file["heads_per_ngram"] = file.required("ple.heads_per_ngram");
  file["ple_conv_kernel_size"] = file.required("ple.conv_kernel");
  file["ple_embed_dim"] = std::ssize(sizes) * table->columns();
  file["eos_token_id"] = file.count("ple.eos_token_id");
  file["ngram_vocab_size_base"] = sizes.front();
  // The least divisor that pads the heads to the table's rows.
  std::int64_t padding = table->rows;
  for (const std::int64_t size : sizes) padding -= std::clamp<std::int64_t>(size, 0, padding);
  std::int64_t divisor = std::min<std::int64_t>(padding + 1, table->rows);
  while (table->rows % divisor != 0) ++divisor;
  file["make_ngram_vocab_size_divisible_by"] = divisor;
}

Module centred_norm(std::string name) {
  return {.name = std::move(name), .change = View::kAddedOne};
}

void name_ngram_table(ModuleNames& names, Config& config) {
  const std::vector<int> layers = config.integers("ple_layer_ids", 1);
  if (layers.empty()) return;
  const std::string own = fmt::format("model.layers.{}.ple.ple_embedding.", layers.front() - 1);
  names.outside["per_layer_token_embd"] = {{own + "ngram_embedding"}};
  names.integer_keys[own + "layer_multipliers"] = "qwen4exp.ple.layer_multipliers";
  names.in_layers["ple_key"] = {{"ple.key_proj"}};
  names.in_layers["ple_value"] = {{"ple.value_proj"}};
  names.in_layers["ple_conv1d"] = {{"ple.conv1d"}};
  for (const std::string norm : {"norm_key", "norm_query", "norm_conv"})
    names.in_layers["ple_" + norm] = {centred_norm("ple." + norm)};
}

void name_delta_hybrid(ModuleNames& names, Config& config, bool tiled) {
  name_delta_net(names, config, tiled);
  // Queries come with their gates.
  const std::int64_t size = names.head_size;
  ModuleNames::name_attention(names.in_layers, 2 * size * names.heads, size * names.cache_heads);
  names.add_one_to(
      {"output_norm", "attn_norm", "post_attention_norm", "attn_q_norm", "attn_k_norm"});
  for (const std::string part : {"gate", "up", "down"})
    names.in_layers["ffn_" + part + "_shexp"] = {{"mlp.shared_expert." + part + "_proj"}};
  names.in_layers["ffn_gate_inp_shexp"] = {{"mlp.shared_expert_gate"}};

  names.mtp_prefix = "mtp.layers.";
  ModuleNames::Table& mtp = names.in_layer[names.layers];
  mtp["nextn.eh_proj"] = {{"/mtp.fc"}};
  mtp["nextn.enorm"] = {centred_norm("/mtp.pre_fc_norm_embedding")};
  mtp["nextn.hnorm"] = {centred_norm("/mtp.pre_fc_norm_hidden")};
  mtp["nextn.shared_head_norm"] = {centred_norm("/mtp.norm")};
  mtp["nextn.shared_head_head"] = {{"/mtp.lm_head"}};
  mtp["nextn.embed_tokens"] = {{"/mtp.embed_tokens"}};
}

}  // namespace

void describe_qwen2(ConfigMaker& file) {
  file.add_decoder();
  file["model_type"] = "qwen2";
  file.add_rope(file.head_size());
}

void describe_qwen3(ConfigMaker& file) {
  describe_qwen2(file);
  file["model_type"] = file.has_experts() ? "qwen3_moe" : "qwen3";
  if (!file.has_experts()) return;
  // Ollama's converter leaves out the first of these, and adds the second.
  file["moe_intermediate_size"] =
      file.count("expert_feed_forward_length",
                 file.count("feed_forward_length") / file.required("expert_used_count"));
  file["norm_topk_prob"] = file.flag("norm_top_k_prob").value_or(true);
}

void describe_qwen3_next(ConfigMaker& file) {
  describe_delta_hybrid(file);
  file["model_type"] = "qwen3_next";
  file.erase({"mtp_num_hidden_layers"});  // its tensors alone tell
  file["norm_topk_prob"] = file.flag("norm_top_k_prob").value_or(true);
}

void describe_qwen35(ConfigMaker& file) {
  describe_delta_hybrid(file);
  file["model_type"] = file.has_experts() ? "qwen3_5_moe_text" : "qwen3_5_text";
}

void describe_qwen4(ConfigMaker& file) {
  describe_delta_hybrid(file);
  file["model_type"] = "qwen4_exp_text";
  file["output_gate_type"] = "sigmoid";
  file["hc_count"] = file.required("hyper_connection.count");
  file["hc_lowrank"] = file.required("hyper_connection.low_rank");
  file["indexer_n_heads"] = file.required("attention.indexer.head_count");
  file["indexer_head_dim"] = file.required("attention.indexer.key_length");
  file["indexer_budget"] = file.required("attention.indexer.top_k");
  // Beside a newer transformers, the converter lists 0 for every layer.
  file["indexer_compress_ratio"] = file.count("attention.compress_ratios", 4);
  if (file.has("ple.layers")) add_ngram_table(file);
}

void name_qwen3_next(ModuleNames& names, Config& config) {
  name_delta_hybrid(names, config, false);
}

void name_qwen35(ModuleNames& names, Config& config) { name_delta_hybrid(names, config, true); }

void name_qwen4(ModuleNames& names, Config& config) {
  name_delta_hybrid(names, config, true);
  const int rank = ModuleNames::read_size(config, "hc_lowrank", 320);
  const int streams = ModuleNames::read_size(config, "hc_count", 4);
  const auto name_mixer = [&](ModuleNames::Table& table, const std::string& in_file,
                              const std::string& own) {
    const Module down{own + ".input_mix_weight_down", rank};
    const Module inject{own + ".block_inject_weight", streams};
    table[in_file + "_norm"] = {centred_norm(own + ".hc_norm")};
    table[in_file + "_down"] = {down};
    table[in_file + "_inject"] = {inject};
    table[in_file + "_down_inject"] = {down, inject};
    table[in_file + "_up"] = {{own + ".input_mix_weight_up"}};
  };
  ModuleNames::Table& table = names.in_layers;
  name_mixer(names.outside, "output_hc", "model.hyper_connection_mixer");
  name_mixer(table, "hc_attn", "attn_hyper_connection");
  name_mixer(table, "hc_ffn", "mlp_hyper_connection");
  for (const std::string letter : {"q", "k"}) {
    const std::string own = "self_attn.indexer.";
    table["indexer." + letter + "_proj"] = {{own + letter + "_proj"}};
    table["indexer." + letter + "_norm"] = {centred_norm(own + letter + "_layernorm")};
  }
  name_ngram_table(names, config);

  ModuleNames::Table& mtp = names.in_layer[names.layers];
  name_mixer(mtp, "nextn.hc_head", "/mtp.hyper_connection_mixer");
  const int hidden = ModuleNames::read_size(config, "hidden_size", 2048);
  mtp["nextn.eh_proj"] = {{.name = "/mtp.fc_embedding", .inputs = {0, hidden}},
                          {.name = "/mtp.fc_hidden", .inputs = {hidden, hidden}}};
}

}  // namespace tandem::gguf
