#pragma once

// The keys of DeepSeek's modules, which GLM has too.

#include "model/families/decoder.h"
#include "model/layers/latent_attention.h"

namespace tandem {

// Where these families' defaults differ.
struct MixtureDefaults {
  int dense_layers = 0;
  int shared_experts = 1;
  const char* method = "noaux_tc";
  Routing routing;
};

// The feed-forward modules: an MLP in the first layers, and experts in the others.
class Mixture {
 public:
  Mixture(Config& config, Decoder& decoder, const MixtureDefaults& usual);

  // Calls body(the spec of that layer's module).
  auto visit(int layer, const auto& body) const {
    return sparse_[layer] ? body(experts_) : body(mlp_);
  }
  LayerFactory layer(int index, const NormSpec& norm, const auto& attention) const {
    return visit(index, [&](const auto& own) { return pre_norm_layer(norm, attention, own); });
  }

 private:
  GatedMlp::Spec mlp_;
  Experts::Spec experts_;
  std::vector<bool> sparse_;
};

struct LatentDefaults {
  int query_rank = 1536;
  int plain_size = 128;
  int value_size = 128;
};

// For FamilyDefaults::head_size.
int read_rope_size(Config& config);
LatentAttention::Spec read_latent_attention(Config& config, Decoder& decoder,
                                            const LatentDefaults& usual = {});
// Makes it sparse.
void read_indexer(Config& config, Decoder& decoder, int usual_heads,
                  LatentAttention::Spec& attention);
// It is stored as one more layer, which `layer` loads.
void read_mtp(Config& config, const LayerFactory& layer, ModelSpec& model);

}  // namespace tandem
