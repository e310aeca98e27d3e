#include "model/families/deepseek_keys.h"

namespace tandem {
namespace {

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

Experts::Spec read_mixture(Config& config, const MixtureDefaults& usual) {
  Experts::Spec experts = read_experts(config, "moe_intermediate_size");
  const int shared = config.integer("n_shared_experts", 0).value_or(usual.shared_experts);
  if (shared > experts.routing.experts) config.refuse("n_shared_experts", "that is too many");
  if (shared > 0) experts.shared = {.size = shared * experts.size, .name = ""};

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

}  // namespace

Mixture::Mixture(Config& config, Decoder& decoder, const MixtureDefaults& usual)
    : mlp_(decoder.mlp()), experts_(read_mixture(config, usual)) {
  mlp_.bias = config.flag("mlp_bias").value_or(false);
  if (experts_.shared) experts_.shared->bias = mlp_.bias;
  const int dense = config.integer("first_k_dense_replace", 0).value_or(usual.dense_layers);
  const int period = config.integer("moe_layer_freq").value_or(1);
  const auto listed = decoder.layers_of_type({"sparse"}, {"dense"}, "mlp_layer_types");
  for (int layer = 0; layer < decoder.layers(); ++layer)
    sparse_.push_back(listed ? (*listed)[layer] : layer >= dense && layer % period == 0);
}

int read_rope_size(Config& config) {
  const int size = read_head_size(config, "qk_rope_head_dim", 64);
  if (size % 2 != 0) config.refuse("qk_rope_head_dim", "it must be even");
  return size;
}

LatentAttention::Spec read_latent_attention(Config& config, Decoder& decoder,
                                            const LatentDefaults& usual) {
  config.skip({"qk_head_dim"});
  LatentAttention::Spec latent{
      {.rank = read_head_size(config, "kv_lora_rank", 512),
       .plain_size = read_head_size(config, "qk_nope_head_dim", usual.plain_size),
       .rope_size = read_rope_size(config),
       .value_size = read_head_size(config, "v_head_dim", usual.value_size),
       .interleaved = config.flag("rope_interleave").value_or(true)}};
  if (!config.mentions("q_lora_rank") || config.integer("q_lora_rank")) {
    latent.query_rank = read_width(config, "q_lora_rank", usual.query_rank);
  }
  latent.heads = decoder.heads().query_heads;
  latent.rope = decoder.latent_rope(latent.shape.rope_size);
  latent.score_factor = decoder.model.score_factor;
  latent.bias = config.flag("attention_bias").value_or(false);
  return latent;
}

void read_indexer(Config& config, Decoder& decoder, int usual_heads,
                  LatentAttention::Spec& attention) {
  decoder.layers_of_type({"deepseek_sparse_attention"},
                         {"indexed_attention"});  // only to check them
  const IndexShape shape{read_head_count(config, "index_n_heads", usual_heads),
                         read_head_size(config, "index_head_dim", 128),
                         {read_key_budget(config, "index_topk")}};
  if (shape.head_size < attention.shape.rope_size)
    config.refuse("index_head_dim", "it must be at least qk_rope_head_dim");
  if (!attention.query_rank) config.refuse("q_lora_rank", "the indexer needs one");
  attention.budget = shape.budget;
  attention.indexer = {shape};
}

void read_mtp(Config& config, const LayerFactory& layer, ModelSpec& model) {
  config.skip({"num_mtp_layers"});
  if (config.integer("num_nextn_predict_layers", 0) == 0) return;
  const std::string block = "model.layers." + std::to_string(model.layers.size());
  model.idle_tensors.push_back(block + ".");
  model.mtp = {.layer = layer,
               .block = block,
               .embedding_norm = block + ".enorm",
               .hidden_norm = block + ".hnorm",
               .projection = block + ".eh_proj",
               .final_norm = block + ".shared_head.norm"};
}

}  // namespace tandem
