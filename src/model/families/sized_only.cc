// Families whose dimensions are read, so that `tandem plan` can size them, but which do not run.

#include "model/families/family.h"

namespace tandem {
namespace {

constexpr int kMostExperts = 1 << 16;

ExpertSpec read_experts(Config& config, std::string_view count_key, std::string_view size_key) {
  const ExpertSpec experts{.routed = config.required_integer(count_key),
                           .per_token = config.required_integer("num_experts_per_tok"),
                           .shared = config.integer("n_shared_experts", 0).value_or(0),
                           .size = config.required_integer(size_key)};
  if (experts.routed > kMostExperts) config.refuse(count_key, "that is too many");
  if (experts.shared > kMostExperts) config.refuse("n_shared_experts", "that is too many");
  if (experts.per_token > experts.routed) {
    config.refuse("num_experts_per_tok", "there are not that many experts");
  }
  return experts;
}

}  // namespace

ModelSpec size_deepseek(Config& config) {
  const LatentSpec latent{.query_rank = config.integer("q_lora_rank"),
                          .rank = config.required_integer("kv_lora_rank"),
                          .plain_size = config.required_integer("qk_nope_head_dim"),
                          .rope_size = config.required_integer("qk_rope_head_dim"),
                          .value_size = config.required_integer("v_head_dim")};
  ModelSpec spec = read_sizes(config, {.max_positions = 4096, .head_size = latent.rope_size},
                              {.latent = latent});
  spec.heads.cache_heads = 1;  // all heads share the latent
  const ExpertSpec experts = read_experts(config, "n_routed_experts", "moe_intermediate_size");
  const int period = config.integer("moe_layer_freq").value_or(1);
  for (int i = config.integer("first_k_dense_replace", 0).value_or(0); i < std::ssize(spec.layers);
       ++i) {
    if (i % period == 0) spec.layers[i].experts = experts;
  }
  return spec;
}

ModelSpec size_mixtral(Config& config) {
  return read_sizes(config, {.max_positions = 131072, .cache_heads = 8},
                    {.window = config.integer("sliding_window"),
                     .experts = read_experts(config, "num_local_experts", "intermediate_size")});
}

}  // namespace tandem
