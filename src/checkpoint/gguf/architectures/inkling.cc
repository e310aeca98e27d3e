#include <algorithm>

#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {
namespace {

// Tensors have their makers' names, which end in all manner of ways.
constexpr std::pair<std::string_view, std::string_view> kInklingNames[] = {
    {"attn_norm", "attn_norm.weight"},
    {"attn_q", "attn.wq_du.weight"},
    {"attn_k", "attn.wk_dv.weight"},
    {"attn_v", "attn.wv_dv.weight"},
    {"attn_output", "attn.wo_ud.weight"},
    {"attn_gate", "attn.gate_attn.weight"},
    {"attn_rel", "attn.wr_du.weight"},
    {"attn_rel_bias", "attn.rel_logits_proj.proj"},
    {"attn_q_clip", "attn.q_l2_clip.scale"},
    {"attn_rel_clip", "attn.rel_l2_clip.scale"},
    {"attn_sink_proj", "attn.attn_sink_proj.weight"},
    {"attn_q_inp_norm", "q_input_norm.weight"},
    {"attn_k_inp_norm", "k_input_norm.weight"},
    {"attn_v_inp_norm", "v_input_norm.weight"},
    {"attn_k_conv", "attn.k_sconv.weight"},
    {"attn_v_conv", "attn.v_sconv.weight"},
    {"attn_k_conv_proj", "attn.k_sconv.weight_proj"},
    {"attn_v_conv_proj", "attn.v_sconv.weight_proj"},
    {"attn_post_conv", "attn_sconv.weight"},
    {"ffn_norm", "mlp_norm.weight"},
    {"exp_probs_b", "mlp.gate.bias"},
    {"ffn_post_conv", "mlp_sconv.weight"},
    {"loop_msg_query", "message_queries"}};

void add_inkling_heads(ConfigMaker& file) {
  std::vector<bool> layers = file.flags_by_layer("attention.sliding_window_pattern");
  if (layers.empty()) file.refuse("attention.sliding_window_pattern", "it must list the layers");
  file.add_layer_types(layers, "hybrid_sliding", "hybrid");
  const auto among = [&](std::string_view name) {
    return std::max<std::int64_t>(file.count_among(name, layers), 1);
  };
  file["swa_num_attention_heads"] = among("attention.head_count");
  file["swa_num_key_value_heads"] = among("attention.head_count_kv");
  file["swa_head_dim"] = file.required("attention.key_length_swa");
  layers.flip();
  file["num_attention_heads"] = among("attention.head_count");
  file["num_key_value_heads"] = among("attention.head_count_kv");
  file["head_dim"] = file.required("attention.key_length");
}

}  // namespace

void describe_inkling(ConfigMaker& file) {
  constexpr std::pair<const char*, std::string_view> kCounts[] = {
      {"unpadded_vocab_size", "vocab_size_unpadded"},
      {"sliding_window_size", "attention.sliding_window"},
      {"conv_kernel_size", "shortconv.l_cache"},
      {"d_rel", "attention.relative_length"},
      {"rel_extent", "attention.relative_extent"},
      {"log_scaling_n_floor", "attention.log_scale_floor"},
      {"n_layers_per_attn_res_block", "attn_res.block_size"},
      {"n_routed_experts", "expert_count"},
      {"num_experts_per_tok", "expert_used_count"},
      {"moe_intermediate_size", "expert_feed_forward_length"},
      {"loop_layer_index_start", "loop.start"},
      {"loop_layer_index_end", "loop.end"},
      {"loop_num_passes", "loop.count"},
      {"loop_gate_rank", "loop.gate_rank"}};
  constexpr std::pair<const char*, std::string_view> kNumbers[] = {
      {"rms_norm_eps", "attention.layer_norm_rms_epsilon"},
      {"qk_l2_clip_threshold", "attention.qk_clip"},
      {"rel_l2_clip_threshold", "attention.relative_clip"},
      {"log_scaling_alpha", "attention.log_scale_alpha"},
      {"route_scale", "expert_weights_scale"},
      {"mlp_gate_softcap", "activation.situ_beta"},
      {"mlp_up_softcap", "activation.situ_linear_beta"},
      {"final_logit_softcapping", "final_logit_softcapping"}};
  file.add_dimensions();
  file["model_type"] = "inkling2_loop_text";
  for (const auto& [own, in_file] : kCounts) file[own] = file.required(in_file);
  for (const auto& [own, in_file] : kNumbers) file[own] = file.required_number(in_file);
  add_inkling_heads(file);
}

void name_inkling(ModuleNames& names, Config& config) {
  names.outside["token_embd"] = {{"model.embed"}};
  names.outside["token_embd_norm"] = {{"model.embed_norm"}};
  names.outside["output"] = {{"model.unembed"}};
  names.outside["output_res_query"] = {Module::parameter("model.attn_res.output_query")};
  ModuleNames::Table& table = names.in_layers;
  for (const auto& [in_file, own] : kInklingNames)
    table[std::string(in_file)] = {Module::parameter(std::string(own))};
  table["attn_rel_bias"].front().form = Module::kTransposed;
  for (const auto& [in_file, own] :
       {std::pair("q", "attn"), {"k", "k"}, {"v", "v"}, {"ffn", "mlp"}}) {
    for (const char* part : {"down", "gain", "forget"}) {
      table[fmt::format("loop_{}_ctrl_{}", in_file, part)] = {
          Module::parameter(fmt::format("controllers.{}.{}_weight", own, part))};
    }
  }

  const auto types = config.texts("layer_types").value_or(std::vector<std::string>());
  for (int layer = 0; layer < std::ssize(types); ++layer) {
    ModuleNames::Table& own = names.in_layer[layer];
    own["attn_res_query"] = {
        Module::parameter(fmt::format("/model.attn_res.attn_queries.{}", layer - 1))};
    own["ffn_res_query"] = {
        Module::parameter(fmt::format("/model.attn_res.mlp_queries.{}", layer))};
    if (types[layer] != "hybrid") continue;
    for (const std::string letter : {"k", "v"}) {
      Module filters = Module::parameter("attn." + letter + "_sconv.static_w");
      filters.form = Module::kFlippedAndTransposed;
      own["attn_" + letter + "_conv"] = {filters};
    }
  }
}

}  // namespace tandem::gguf
