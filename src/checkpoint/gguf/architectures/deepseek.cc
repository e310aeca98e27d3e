// DeepSeek, and GLM and Kimi, which take its router and its latent attention.

#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {
namespace {

constexpr std::pair<std::string_view, std::string_view> kLatentNames[] = {
    {"attn_q_a", "q_a_proj"},
    {"attn_q_a_norm", "q_a_layernorm"},
    {"attn_q_b", "q_b_proj"},
    {"attn_kv_a_mqa", "kv_a_proj_with_mqa"},
    {"attn_kv_a_norm", "kv_a_layernorm"},
    {"attn_kv_b", "kv_b_proj"},
    {"attn_k_b", "k_b_proj"},
    {"attn_v_b", "v_b_proj"},
    {"indexer.attn_q_b", "indexer.wq_b"},
    {"indexer.attn_k", "indexer.wk"},
    {"indexer.k_norm", "indexer.k_norm"},
    {"indexer.proj", "indexer.weights_proj"}};

bool has_biased_router(const ConfigMaker& file) {
  return file.has_tensor(file.layers() - 1, "exp_probs_b.bias");
}

void add_grouped_router(ConfigMaker& file) {
  const bool biased = has_biased_router(file);
  const std::int64_t groups = file.count("expert_group_count", 1);
  const std::int64_t scoring = file.count("expert_gating_func", biased ? 2 : 1);
  if (scoring > 2) file.refuse("expert_gating_func", "it must be 1 for softmax or 2 for sigmoid");
  file["first_k_dense_replace"] = file.count("leading_dense_block_count");
  file["moe_intermediate_size"] = file.expert_size();
  file["n_shared_experts"] = file.count("expert_shared_count");
  file["scoring_func"] = scoring == 2 ? "sigmoid" : "softmax";
  file["topk_method"] = biased ? "noaux_tc" : groups > 1 ? "group_limited_greedy" : "greedy";
  file["n_group"] = groups;
  file["topk_group"] = file.count("expert_group_used_count", groups);
  file["norm_topk_prob"] = file.flag("expert_weights_norm").value_or(false);
  const double scale = file.number("expert_weights_scale").value_or(0);
  file["routed_scaling_factor"] = scale != 0 ? scale : 1;
}

// The sizes are those of a head that is not absorbed.
void describe_latent(ConfigMaker& file, std::int64_t key_size, std::int64_t value_size) {
  file.add_decoder();
  const std::int64_t rope_size = file.required("rope.dimension_count");
  file["qk_nope_head_dim"] = key_size - rope_size;
  file["qk_rope_head_dim"] = rope_size;
  file["head_dim"] = rope_size;
  file["v_head_dim"] = value_size;
  file["kv_lora_rank"] = file.required("attention.kv_lora_rank");
  file["q_lora_rank"] = nullptr;
  if (const std::int64_t rank = file.count("attention.q_lora_rank")) file["q_lora_rank"] = rank;
  const bool third = has_biased_router(file) || file.count("nextn_predict_layers") > 0;
  file["model_type"] = third ? "deepseek_v3" : "deepseek_v2";
  if (third) file["num_nextn_predict_layers"] = file.count("nextn_predict_layers");
  add_grouped_router(file);
  file.add_rope(rope_size);
}

}  // namespace

// Files from before kv_b_proj was split have the sizes under the usual keys.
void describe_deepseek(ConfigMaker& file) {
  describe_latent(
      file, file.count("attention.key_length_mla", file.head_size()),
      file.count("attention.value_length_mla", file.required("attention.value_length")));
}

// Its converter has the two pairs of keys the other way round.
void describe_ollama_glm(ConfigMaker& file) {
  describe_latent(file, file.head_size(), file.required("attention.value_length"));
}

void describe_deepseek32(ConfigMaker& file) {
  describe_deepseek(file);
  file["model_type"] = "deepseek_v32";
  file["index_n_heads"] = file.required("attention.indexer.head_count");
  file["index_head_dim"] = file.required("attention.indexer.key_length");
  file["index_topk"] = file.required("attention.indexer.top_k");
}

void describe_glm_dsa(ConfigMaker& file) {
  constexpr std::int64_t kContextOfGlm52 = 1 << 20;
  describe_deepseek32(file);
  file["model_type"] = "glm_moe_dsa";
  const std::vector<bool> listed = file.flags_by_layer("attention.indexer.types");
  // The first files of GLM-5.2 lack the list.
  const bool shares = file.required("context_length") >= kContextOfGlm52;
  for (int layer = 0; layer < file.layers(); ++layer) {
    const bool own = !listed.empty() ? listed[layer] : !shares || layer < 2 || layer % 4 == 2;
    file["indexer_types"].push_back(own ? "full" : "shared");
  }
}

void describe_glm4_moe(ConfigMaker& file) {
  file.add_decoder();
  file["model_type"] = "glm4_moe";
  file["attention_bias"] = file.has_tensor(0, "attn_q.bias") || file.has_tensor(0, "attn_qkv.bias");
  file["use_qk_norm"] = file.has_tensor(0, "attn_q_norm.weight");
  file["num_nextn_predict_layers"] = file.count("nextn_predict_layers");
  add_grouped_router(file);
  file.add_rope(file.head_size());
}

void name_deepseek(ModuleNames& names, Config& /*config*/) {
  for (const auto& [in_file, own] : kLatentNames)
    names.in_layers[std::string(in_file)] = {{"self_attn." + std::string(own)}};
}

}  // namespace tandem::gguf
