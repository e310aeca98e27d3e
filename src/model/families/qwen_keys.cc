#include "model/families/qwen_keys.h"

namespace tandem {
namespace {

DeltaShape read_delta_shape(Config& config) {
  const DeltaShape shape{.key_heads = read_head_count(config, "linear_num_key_heads", 16),
                         .value_heads = read_head_count(config, "linear_num_value_heads", 32),
                         .key_size = read_head_size(config, "linear_key_head_dim", 128),
                         .value_size = read_head_size(config, "linear_value_head_dim", 128),
                         .kernel_size = read_kernel_size(config, "linear_conv_kernel_dim")};
  if (shape.value_heads % shape.key_heads != 0) {
    config.refuse("linear_num_key_heads", "it must divide linear_num_value_heads");
  }
  return shape;
}

}  // namespace

FamilyDefaults hybrid_defaults(int cache_heads, std::optional<int> mlp_size) {
  return {.max_positions = 32768,
          .cache_heads = cache_heads,
          .head_size = 256,
          .mlp_size = mlp_size,
          .rotary_share = 0.25};
}

Experts::Spec read_gated_experts(Config& config) {
  Experts::Spec experts = read_experts(config, "moe_intermediate_size");
  experts.shared = {.size = read_width(config, "shared_expert_intermediate_size"), .name = ""};
  experts.shared_gate = true;
  experts.routing.normalized = config.flag("norm_topk_prob").value_or(true);
  return experts;
}

HybridMixers::HybridMixers(Config& config, Decoder& decoder, Decoder::Types attention_types)
    : delta_net{read_delta_shape(config), decoder.model.norm},
      attention(decoder.attention_with_bias_key()) {
  config.skip({"mamba_ssm_dtype", "mtp_use_dedicated_embeddings"});
  if (config.flag("attn_output_gate") == false) {
    config.refuse("attn_output_gate", "only true is supported");
  }
  decoder.model.norm.offset = 1;  // in all but DeltaNet's norm
  decoder.model.idle_tensors = {"mtp.", "visual."};
  attention.heads.gated = true;
  attention.head_norms = decoder.model.norm;

  const auto listed = decoder.layers_of_type({"linear_attention"}, attention_types);
  const int period = config.integer("full_attention_interval").value_or(4);
  for (int layer = 0; layer < decoder.layers(); ++layer)
    recurrent.push_back(listed ? (*listed)[layer] : (layer + 1) % period != 0);
}

}  // namespace tandem
