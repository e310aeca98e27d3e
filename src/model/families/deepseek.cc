// DeepSeek-V2 and -V3, and Kimi-K2: latent attention, and experts in all but the first layers.
// V3.2 makes attention sparse.

#include "model/families/deepseek_keys.h"

namespace tandem {
namespace {

constexpr MixtureDefaults kV3Mixture{
    .dense_layers = 3, .routing = {.sigmoid = true, .groups = 8, .kept_groups = 4, .scale = 2.5}};

ModelSpec read_deepseek(Config& config, const SpecOptions& options, int max_positions,
                        const MixtureDefaults& usual, bool sparse = false) {
  Decoder decoder(config, options,
                  {.max_positions = max_positions, .head_size = read_rope_size(config)});
  LatentAttention::Spec attention = read_latent_attention(config, decoder);
  if (sparse) read_indexer(config, decoder, 64, attention);
  const Mixture mixture(config, decoder, usual);
  ModelSpec& model = decoder.model;
  for (int layer = 0; layer < decoder.layers(); ++layer)
    model.layers.push_back(mixture.layer(layer, model.norm, attention));
  return model;
}

}  // namespace

ModelSpec read_deepseek_v2(Config& config, const SpecOptions& options) {
  return read_deepseek(config, options, 2048, {0, 2, "greedy", {.normalized = false}});
}

ModelSpec read_deepseek_v3(Config& config, const SpecOptions& options) {
  ModelSpec model = read_deepseek(config, options, 4096, kV3Mixture);
  read_mtp(config, model.layers.back(), model);
  return model;
}

ModelSpec read_deepseek_v32(Config& config, const SpecOptions& options) {
  ModelSpec model = read_deepseek(config, options, 163840, kV3Mixture, true);
  read_mtp(config, model.layers.back(), model);
  return model;
}

}  // namespace tandem
