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
  std::optional<int> mlp_size;     // else it must be given
  double norm_epsilon = 1e-6;
  double rope_theta = 10000;
  double rotary_share = 1;  // of a head
};

// Reads the keys that all families share. Every layer starts as `layer`.
ModelSpec read_decoder(Config& config, const FamilyDefaults& defaults, const LayerSpec& layer);
// Follows a family's own reading, which leaves its defaults in spec.ropes.
void read_ropes(Config& config, const SpecOptions& options, ModelSpec& spec);
// Within bounds that keep every size within an int. No published model comes near them.
int read_head_count(Config& config, std::string_view key, std::optional<int> usual = std::nullopt);
int read_head_size(Config& config, std::string_view key, int usual);
// `sliding_window`, which is 4096 when absent and off when null.
std::optional<int> read_window(Config& config);
// An entry for each layer, each `full_attention` or `other`.
std::optional<std::vector<std::string>> read_layer_types(Config& config, const ModelSpec& spec,
                                                         std::string_view other);
// Gives Qwen's window to the layers that its keys choose.
void read_qwen_windows(Config& config, ModelSpec& spec);
// How many experts there are, how many a row takes, and their size.
ExpertSpec read_experts(Config& config, std::string_view size_key);

ModelSpec read_llama(Config& config);
ModelSpec read_mistral(Config& config);
ModelSpec read_mixtral(Config& config);
ModelSpec read_qwen2(Config& config);
ModelSpec read_qwen3(Config& config);
ModelSpec read_qwen3_moe(Config& config);
ModelSpec read_qwen3_5(Config& config);
ModelSpec read_qwen3_5_moe(Config& config);
ModelSpec read_deepseek_v2(Config& config);
ModelSpec read_deepseek_v3(Config& config);

}  // namespace tandem
