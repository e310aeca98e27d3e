#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_qwen2(Config& config, const SpecOptions& options) {
  if (config.flag("use_mrope").value_or(false)) {
    config.refuse("use_mrope", "only false is supported");
  }
  Decoder decoder(config, options, {.max_positions = 32768, .cache_heads = 32});
  const int full_layers = config.integer("max_window_layers", 0).value_or(28);
  for (const auto window : decoder.windows([&](int layer) { return layer >= full_layers; })) {
    SelfAttention::Spec attention = decoder.attention(window);
    attention.qkv_bias = true;
    decoder.add_layer(attention, decoder.mlp());
  }
  return decoder.model;
}

}  // namespace tandem
