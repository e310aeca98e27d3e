// DeepSeek-V2 and -V3: latent attention, and experts in all but the first layers.

#include "model/families/decoder.h"
#include "model/layers/latent_attention.h"

namespace tandem {
namespace {

// Where the two generations' defaults differ.
struct Generation {
  int max_positions;
  int dense_layers;
  int shared_experts;
  const char* method;
  Routing routing;
};

LatentAttention::Spec read_latent(Config& config) {
  config.skip({"qk_head_dim"});
  LatentAttention::Spec latent{{.rank = read_head_size(config, "kv_lora_rank", 512),
                                .plain_size = read_head_size(config, "qk_nope_head_dim", 128),
                                .rope_size = read_head_size(config, "qk_rope_head_dim", 64),
                                .value_size = read_head_size(config, "v_head_dim", 128),
                                .interleaved = config.flag("rope_interleave").value_or(true)}};
  if (!config.mentions("q_lora_rank") || config.integer("q_lora_rank")) {
    latent.query_rank = read_width(config, "q_lora_rank", 1536);
  }
  if (latent.shape.rope_size % 2 != 0) config.refuse("qk_rope_head_dim", "it must be even");
  return latent;
}

void read_groups(Config& config, const Routing& usual, Routing& routing) {
  routing.groups = config.integer("n_group").value_or(usual.groups);
  routing.kept_groups = config.integer("topk_group").value_or(usual.kept_groups);
  const int size = routing.experts / routing.groups;
  if (routing.experts % routing.groups != 0 || size < routing.leaders) {
    config.refuse("n_group", "it must divide the experts into equal groups that can be ranked");
  }
  if (routing.kept_groups > routing.groups || routing.kept_groups * size < routing.per_row) {
    config.refuse("topk_group", "it must be within n_group, and leave enough experts for a token");
  }
}

Experts::Spec read_mixture(Config& config, const Generation& usual) {
  Experts::Spec experts = read_experts(config, "moe_intermediate_size");
  const int shared = config.integer("n_shared_experts", 0).value_or(usual.shared_experts);
  if (shared > experts.routing.experts) config.refuse("n_shared_experts", "that is too many");
  experts.shared_size = shared * experts.size;

  Routing& routing = experts.routing;
  const auto scoring = config.text("scoring_func");
  if (scoring && scoring != "softmax" && scoring != "sigmoid") {
    config.refuse("scoring_func", "it must be softmax or sigmoid");
  }
  routing.sigmoid = scoring ? scoring == "sigmoid" : usual.routing.sigmoid;
  routing.normalized = config.flag("norm_topk_prob").value_or(usual.routing.normalized);
  routing.scale = static_cast<float>(
      config.positive_number("routed_scaling_factor").value_or(usual.routing.scale));

  const std::string method = config.text("topk_method").value_or(usual.method);
  experts.biased = method == "noaux_tc";
  routing.leaders = experts.biased ? 2 : 1;
  config.skip({"n_group", "topk_group"});
  if (experts.biased || method == "group_limited_greedy") {
    read_groups(config, usual.routing, routing);
  } else if (method != "greedy") {
    config.refuse("topk_method", "it must be greedy, group_limited_greedy or noaux_tc");
  }
  return experts;
}

ModelSpec read_deepseek(Config& config, const SpecOptions& options, const Generation& usual) {
  LatentAttention::Spec attention = read_latent(config);
  const int rope_size = attention.shape.rope_size;
  Decoder decoder(config, options, {.max_positions = usual.max_positions, .head_size = rope_size});
  attention.heads = decoder.heads().query_heads;
  attention.rope = decoder.latent_rope(rope_size);
  attention.score_factor = decoder.model.score_factor;
  attention.bias = config.flag("attention_bias").value_or(false);

  GatedMlp::Spec mlp = decoder.mlp();
  Experts::Spec experts = read_mixture(config, usual);
  mlp.bias = experts.shared_bias = config.flag("mlp_bias").value_or(false);
  const int dense = config.integer("first_k_dense_replace", 0).value_or(usual.dense_layers);
  const int period = config.integer("moe_layer_freq").value_or(1);
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    const bool sparse = layer >= dense && layer % period == 0;
    sparse ? decoder.add_layer(attention, experts) : decoder.add_layer(attention, mlp);
  }
  return decoder.model;
}

}  // namespace

ModelSpec read_deepseek_v2(Config& config, const SpecOptions& options) {
  return read_deepseek(config, options, {2048, 0, 2, "greedy", {.normalized = false}});
}

ModelSpec read_deepseek_v3(Config& config, const SpecOptions& options) {
  ModelSpec model = read_deepseek(
      config, options,
      {4096, 3, 1, "noaux_tc", {.sigmoid = true, .groups = 8, .kept_groups = 4, .scale = 2.5}});
  config.skip({"num_mtp_layers"});
  if (config.integer("num_nextn_predict_layers", 0) != 0) {
    const std::string block = "model.layers." + std::to_string(model.layers.size());
    model.idle_tensors = {block + "."};
    model.mtp = {.layer = model.layers.back(),
                 .block = block,
                 .embedding_norm = block + ".enorm",
                 .hidden_norm = block + ".hnorm",
                 .projection = block + ".eh_proj",
                 .final_norm = block + ".shared_head.norm"};
  }
  return model;
}

}  // namespace tandem
