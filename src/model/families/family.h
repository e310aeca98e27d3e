#pragma once

// A family says how its config.json maps onto the shared layers.

#include <optional>

#include "checkpoint/config.h"
#include "model/spec.h"

namespace tandem {

// What transformers assumes for a key that is left out.
struct FamilyDefaults {
  int max_positions = 0;
  std::optional<int> cache_heads;  // else one for each query head
  std::optional<int> head_size;    // else the hidden size, divided among the heads
};

// Reads the dimensions that all families share. Every layer starts as `layer`.
ModelSpec read_sizes(Config& config, const FamilyDefaults& defaults, const LayerSpec& layer);
// Reads those, and the shared keys that shape the arithmetic.
ModelSpec read_decoder(Config& config, const FamilyDefaults& defaults, const LayerSpec& layer);
RopeSpec read_rope(Config& config, int max_positions);
// `sliding_window`, which is 4096 when absent and off when null.
std::optional<int> read_window(Config& config);
// Gives Qwen's window to the layers that its keys choose.
void read_qwen_windows(Config& config, ModelSpec& spec);

ModelSpec read_llama(Config& config);
ModelSpec read_mistral(Config& config);
ModelSpec read_qwen2(Config& config);
ModelSpec read_qwen3(Config& config);

ModelSpec size_deepseek(Config& config);
ModelSpec size_mixtral(Config& config);

}  // namespace tandem
