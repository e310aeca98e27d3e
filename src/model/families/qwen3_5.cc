// Qwen3.5: most layers are recurrent, and the others have gated attention.

#include "model/families/decoder.h"
#include "model/layers/delta_net.h"

namespace tandem {
namespace {

DeltaShape read_delta_shape(Config& config) {
  const DeltaShape shape{.key_heads = read_head_count(config, "linear_num_key_heads", 16),
                         .value_heads = read_head_count(config, "linear_num_value_heads", 32),
                         .key_size = read_head_size(config, "linear_key_head_dim", 128),
                         .value_size = read_head_size(config, "linear_value_head_dim", 128),
                         .kernel_size = config.integer("linear_conv_kernel_dim").value_or(4)};
  if (shape.value_heads % shape.key_heads != 0) {
    config.refuse("linear_num_key_heads", "it must divide linear_num_value_heads");
  }
  if (shape.kernel_size > 64) config.refuse("linear_conv_kernel_dim", "that is too long");
  return shape;
}

FamilyDefaults hybrid_defaults(int cache_heads, std::optional<int> mlp_size) {
  return {.max_positions = 32768,
          .cache_heads = cache_heads,
          .head_size = 256,
          .mlp_size = mlp_size,
          .rotary_share = 0.25};
}

ModelSpec read_hybrid(Config& config, Decoder& decoder, const auto& feed_forward) {
  config.skip({"mamba_ssm_dtype", "mtp_use_dedicated_embeddings"});
  if (config.flag("attn_output_gate") == false) {
    config.refuse("attn_output_gate", "only true is supported");
  }
  if (config.is_active("mlp_only_layers")) config.refuse("mlp_only_layers", "it must be empty");
  ModelSpec& model = decoder.model;
  const DeltaNet::Spec delta_net{read_delta_shape(config), model.norm};
  model.norm.offset = 1;  // in all other norms
  SelfAttention::Spec attention = decoder.attention_with_bias_key();
  attention.heads.gated = true;
  attention.head_norms = model.norm;

  const auto listed = decoder.layers_of_type("linear_attention");
  const int period = config.integer("full_attention_interval").value_or(4);
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    const bool recurrent = listed ? (*listed)[layer] : (layer + 1) % period != 0;
    recurrent ? decoder.add_layer(delta_net, feed_forward)
              : decoder.add_layer(attention, feed_forward);
  }
  model.idle_tensors = {"mtp.", "visual."};
  if (config.integer("mtp_num_hidden_layers", 0) > 0) {
    model.mtp = {.layer = pre_norm_layer(model.norm, attention, feed_forward),
                 .block = "mtp.layers.0",
                 .embedding_norm = "mtp.pre_fc_norm_embedding",
                 .hidden_norm = "mtp.pre_fc_norm_hidden",
                 .projection = "mtp.fc",
                 .final_norm = "mtp.norm"};
  }
  return model;
}

}  // namespace

ModelSpec read_qwen3_5(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, hybrid_defaults(4, std::nullopt));
  return read_hybrid(config, decoder, decoder.mlp());
}

ModelSpec read_qwen3_5_moe(Config& config, const SpecOptions& options) {
  Experts::Spec experts = read_experts(config, "moe_intermediate_size");
  experts.shared_size = read_width(config, "shared_expert_intermediate_size");
  experts.shared_gate = true;
  if (config.flag("norm_topk_prob") == false) {
    config.refuse("norm_topk_prob", "only true is supported");
  }
  Decoder decoder(config, options, hybrid_defaults(2, experts.size));
  return read_hybrid(config, decoder, experts);
}

}  // namespace tandem
