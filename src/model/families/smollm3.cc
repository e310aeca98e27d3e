// SmolLM3: Llama, but some layers have no RoPE.

#include "model/families/decoder.h"

namespace tandem {
namespace {

// For each layer. Despite its name, `no_rope_layers` has 1 where RoPE is used.
std::vector<int> read_rope_use(Config& config, int layers) {
  const int interval = config.integer("no_rope_layer_interval").value_or(4);
  std::vector<int> uses_rope = config.integers("no_rope_layers", 0);
  if (uses_rope.empty()) {
    for (int layer = 0; layer < layers; ++layer) uses_rope.push_back((layer + 1) % interval != 0);
  }
  if (std::ssize(uses_rope) < layers) {
    config.refuse("no_rope_layers", "it must have an entry for each layer");
  }
  return uses_rope;
}

}  // namespace

ModelSpec read_smollm3(Config& config, const SpecOptions& options) {
  config.skip({"max_window_layers"});
  Decoder decoder(
      config, options,
      {.max_positions = 32768, .cache_heads = 4, .rope_theta = 2e6, .tied_embeddings = true});
  const std::vector<int> uses_rope = read_rope_use(config, decoder.layers());
  // Unlike Qwen, it has no window unless the config gives one.
  const bool has_window = config.mentions("sliding_window");
  const auto windows = decoder.windows([&](int layer) { return has_window && !uses_rope[layer]; });
  GatedMlp::Spec mlp = decoder.mlp();
  mlp.bias = config.flag("mlp_bias").value_or(false);
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    SelfAttention::Spec attention = decoder.attention_with_bias_key(windows[layer]);
    if (!uses_rope[layer]) attention.rope.reset();
    decoder.add_layer(attention, mlp);
  }
  return decoder.model;
}

}  // namespace tandem
