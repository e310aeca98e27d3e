#include "model/families/family.h"

namespace tandem {
namespace {

DeltaShape read_delta_shape(Config& config) {
  const DeltaShape shape{.key_heads = read_head_count(config, "linear_num_key_heads", 16),
                         .value_heads = read_head_count(config, "linear_num_value_heads", 32),
                         .key_size = read_head_size(config, "linear_key_head_dim", 128),
                         .value_size = read_head_size(config, "linear_value_head_dim", 128),
                         .taps = config.integer("linear_conv_kernel_dim").value_or(4)};
  if (shape.value_heads % shape.key_heads != 0) {
    config.refuse("linear_num_key_heads", "it must divide linear_num_value_heads");
  }
  if (shape.taps > 64) config.refuse("linear_conv_kernel_dim", "that is too long");
  return shape;
}

ModelSpec read_hybrid(Config& config, int cache_heads, const std::optional<ExpertSpec>& experts) {
  config.skip({"mamba_ssm_dtype", "mtp_use_dedicated_embeddings"});
  if (config.flag("attn_output_gate") == false)
    config.refuse("attn_output_gate", "only true is supported");
  if (config.is_active("mlp_only_layers")) config.refuse("mlp_only_layers", "it must be empty");
  const bool bias = config.flag("attention_bias").value_or(false);
  ModelSpec spec =
      read_decoder(config,
                   {.max_positions = 32768,
                    .cache_heads = cache_heads,
                    .head_size = 256,
                    .mlp_size = experts ? std::optional(experts->size) : std::nullopt,
                    .rotary_share = 0.25},
                   {.qkv_bias = bias, .output_bias = bias, .head_norms = true, .experts = experts});
  spec.heads.gated = true;
  spec.norm_offset = 1;
  spec.idle_tensors = {"mtp.", "visual."};
  if (config.integer("mtp_num_hidden_layers", 0) > 0) {
    spec.mtp = {spec.layers.back(),       "mtp.layers.0", "mtp.pre_fc_norm_embedding",
                "mtp.pre_fc_norm_hidden", "mtp.fc",       "mtp.norm"};
  }

  const DeltaShape delta = read_delta_shape(config);
  const auto types = read_layer_types(config, spec, "linear_attention");
  const std::size_t period = config.integer("full_attention_interval").value_or(4);
  for (std::size_t i = 0; i < spec.layers.size(); ++i) {
    if (types ? (*types)[i] == "linear_attention" : (i + 1) % period != 0) {
      spec.layers[i].recurrent = delta;
    }
  }
  return spec;
}

}  // namespace

ModelSpec read_qwen3_5(Config& config) { return read_hybrid(config, 4, std::nullopt); }

ModelSpec read_qwen3_5_moe(Config& config) {
  ExpertSpec experts = read_experts(config, "moe_intermediate_size");
  experts.shared_size = config.required_integer("shared_expert_intermediate_size");
  experts.shared_gate = true;
  if (config.flag("norm_topk_prob") == false)
    config.refuse("norm_topk_prob", "only true is supported");
  return read_hybrid(config, 2, experts);
}

}  // namespace tandem
