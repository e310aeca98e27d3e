#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_mistral(Config& config, const SpecOptions& options) {
  if (config.texts("layer_types")) {
    config.refuse("layer_types", "a Mistral model has the same window in every layer");
  }
  Decoder decoder(config, options, {.max_positions = 131072, .cache_heads = 8});
  const SelfAttention::Spec attention = decoder.attention(read_window(config));
  for (int layer = 0; layer < decoder.layers(); ++layer)
    decoder.add_layer(attention, decoder.mlp());
  return decoder.model;
}

}  // namespace tandem
