#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_llama(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, {.max_positions = 2048});
  const SelfAttention::Spec attention = decoder.attention_with_bias_key();
  GatedMlp::Spec mlp = decoder.mlp();
  mlp.bias = config.flag("mlp_bias").value_or(false);
  for (int layer = 0; layer < decoder.layers(); ++layer) decoder.add_layer(attention, mlp);
  return decoder.model;
}

}  // namespace tandem
