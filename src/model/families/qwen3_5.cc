// Qwen3.5 and Qwen3-Next: most layers are recurrent, and the others have gated attention.

#include <algorithm>

#include "model/families/qwen_keys.h"

namespace tandem {
namespace {

void add_hybrid_layer(Decoder& decoder, const HybridMixers& mixers, const auto& feed_forward) {
  mixers.recurrent[decoder.model.layers.size()] ? decoder.add_layer(mixers.delta_net, feed_forward)
                                                : decoder.add_layer(mixers.attention, feed_forward);
}

MtpSpec hybrid_mtp(const NormSpec& norm, const HybridMixers& mixers, const auto& feed_forward) {
  return {.layer = pre_norm_layer(norm, mixers.attention, feed_forward),
          .block = "mtp.layers.0",
          .embedding_norm = "mtp.pre_fc_norm_embedding",
          .hidden_norm = "mtp.pre_fc_norm_hidden",
          .projection = "mtp.fc",
          .final_norm = "mtp.norm"};
}

ModelSpec read_hybrid(Config& config, Decoder& decoder, const auto& feed_forward) {
  if (config.is_active("mlp_only_layers")) config.refuse("mlp_only_layers", "it must be empty");
  const HybridMixers mixers(config, decoder);
  for (int layer = 0; layer < decoder.layers(); ++layer)
    add_hybrid_layer(decoder, mixers, feed_forward);
  if (config.integer("mtp_num_hidden_layers", 0) > 0)
    decoder.model.mtp = hybrid_mtp(decoder.model.norm, mixers, feed_forward);
  return decoder.model;
}

}  // namespace

ModelSpec read_qwen3_5(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, hybrid_defaults(4, std::nullopt));
  return read_hybrid(config, decoder, decoder.mlp());
}

ModelSpec read_qwen3_5_moe(Config& config, const SpecOptions& options) {
  const Experts::Spec experts = read_gated_experts(config);
  if (!experts.routing.normalized) config.refuse("norm_topk_prob", "only true is supported");
  Decoder decoder(config, options, hybrid_defaults(2, experts.size));
  return read_hybrid(config, decoder, experts);
}

ModelSpec read_qwen3_next(Config& config, const SpecOptions& options) {
  config.skip({"use_sliding_window"});
  const Experts::Spec experts = read_gated_experts(config);
  Decoder decoder(config, options, hybrid_defaults(2, 5632));
  const HybridMixers mixers(config, decoder);
  const std::vector<int> dense = config.integers("mlp_only_layers", 0);
  const int period = config.integer("decoder_sparse_step").value_or(1);
  for (int layer = 0; layer < decoder.layers(); ++layer) {
    const bool sparse = (layer + 1) % period == 0 && std::ranges::count(dense, layer) == 0;
    sparse ? add_hybrid_layer(decoder, mixers, experts)
           : add_hybrid_layer(decoder, mixers, decoder.mlp());
  }
  // No key tells of it.
  decoder.model.mtp = hybrid_mtp(decoder.model.norm, mixers, experts);
  return decoder.model;
}

}  // namespace tandem
