#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_mixtral(Config& config, const SpecOptions& options) {
  Decoder decoder(
      config, options,
      {.max_positions = 131072, .cache_heads = 8, .norm_epsilon = 1e-5, .rope_theta = 1e6});
  const SelfAttention::Spec attention = decoder.attention(config.integer("sliding_window"));
  const Experts::Spec experts = read_experts(config, "intermediate_size");
  for (int layer = 0; layer < decoder.layers(); ++layer) decoder.add_layer(attention, experts);
  return decoder.model;
}

}  // namespace tandem
