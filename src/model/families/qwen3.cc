#include "model/families/family.h"

namespace tandem {

ModelSpec read_qwen3(Config& config) {
  const bool bias = config.flag("attention_bias").value_or(false);
  ModelSpec spec =
      read_decoder(config, {.max_positions = 32768, .cache_heads = 32, .head_size = 128},
                   {.qkv_bias = bias, .output_bias = bias, .head_norms = true});
  read_qwen_windows(config, spec);
  return spec;
}

}  // namespace tandem
