#include <algorithm>

#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_qwen3_moe(Config& config, const SpecOptions& options) {
  config.skip({"max_window_layers", "sliding_window"});
  Decoder decoder(config, options, {.max_positions = 32768, .cache_heads = 4});
  const bool sliding = config.flag("use_sliding_window").value_or(false);
  SelfAttention::Spec attention =
      decoder.attention_with_bias_key(sliding ? read_window(config) : std::nullopt);
  attention.head_norms = decoder.model.norm;

  Experts::Spec experts = read_experts(config, "moe_intermediate_size");
  experts.routing.normalized = config.flag("norm_topk_prob").value_or(false);
  const std::vector<int> dense = config.integers("mlp_only_layers", 0);
  const int period = config.integer("decoder_sparse_step").value_or(1);
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    const bool sparse = (layer + 1) % period == 0 && std::ranges::count(dense, layer) == 0;
    sparse ? decoder.add_layer(attention, experts) : decoder.add_layer(attention, decoder.mlp());
  }
  return decoder.model;
}

}  // namespace tandem
