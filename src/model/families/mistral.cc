#include "model/families/family.h"

namespace tandem {

ModelSpec read_mistral(Config& config) {
  if (config.texts("layer_types")) {
    config.refuse("layer_types", "a Mistral model has the same window in every layer");
  }
  return read_decoder(config, {.max_positions = 131072, .cache_heads = 8},
                      {.window = read_window(config)});
}

}  // namespace tandem
