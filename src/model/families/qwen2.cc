#include "model/families/family.h"

namespace tandem {

ModelSpec read_qwen2(Config& config) {
  if (config.flag("use_mrope").value_or(false))
    config.refuse("use_mrope", "only false is supported");
  ModelSpec spec =
      read_decoder(config, {.max_positions = 32768, .cache_heads = 32}, {.qkv_bias = true});
  read_qwen_windows(config, spec);
  return spec;
}

}  // namespace tandem
