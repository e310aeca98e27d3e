#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_qwen3(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, {.max_positions = 32768, .cache_heads = 32, .head_size = 128});
  const int full_layers = config.integer("max_window_layers", 0).value_or(28);
  for (const auto window : decoder.windows([&](int layer) { return layer >= full_layers; })) {
    SelfAttention::Spec attention = decoder.attention_with_bias_key(window);
    attention.head_norms = decoder.model.norm;
    decoder.add_layer(attention, decoder.mlp());
  }
  return decoder.model;
}

}  // namespace tandem
