#include <algorithm>

#include "model/families/family.h"

namespace tandem {

ModelSpec read_qwen3_moe(Config& config) {
  config.skip({"max_window_layers", "sliding_window"});
  const bool sliding = config.flag("use_sliding_window").value_or(false);
  const bool bias = config.flag("attention_bias").value_or(false);
  ModelSpec spec = read_decoder(config, {.max_positions = 32768, .cache_heads = 4},
                                {.window = sliding ? read_window(config) : std::nullopt,
                                 .qkv_bias = bias,
                                 .output_bias = bias,
                                 .head_norms = true});

  ExpertSpec experts = read_experts(config, "moe_intermediate_size");
  experts.routing.normalized = config.flag("norm_topk_prob").value_or(false);
  const std::vector<int> dense = config.integers("mlp_only_layers", 0);
  const int period = config.integer("decoder_sparse_step").value_or(1);
  for (int i = period - 1; i < std::ssize(spec.layers); i += period) {
    if (std::ranges::count(dense, i) == 0) spec.layers[i].experts = experts;
  }
  return spec;
}

}  // namespace tandem
