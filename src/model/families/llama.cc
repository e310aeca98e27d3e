#include "model/families/family.h"

namespace tandem {

ModelSpec read_llama(Config& config) {
  const bool attention_bias = config.flag("attention_bias").value_or(false);
  return read_decoder(config, {.max_positions = 2048},
                      {.qkv_bias = attention_bias,
                       .output_bias = attention_bias,
                       .mlp_bias = config.flag("mlp_bias").value_or(false)});
}

}  // namespace tandem
