#include "model/families/family.h"

namespace tandem {

ModelSpec read_mixtral(Config& config) {
  return read_decoder(
      config, {.max_positions = 131072, .cache_heads = 8, .norm_epsilon = 1e-5, .rope_theta = 1e6},
      {.window = config.integer("sliding_window"),
       .experts = read_experts(config, "intermediate_size")});
}

}  // namespace tandem
