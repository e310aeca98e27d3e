#pragma once

// The keys that Qwen3-Next, Qwen3.5 and Qwen4 share.

#include "model/families/decoder.h"
#include "model/layers/delta_net.h"

namespace tandem {

FamilyDefaults hybrid_defaults(int cache_heads, std::optional<int> mlp_size);
// With a gated one that every row passes.
Experts::Spec read_gated_experts(Config& config);

// Most layers are recurrent, and the others have gated attention.
struct HybridMixers {
  // `attention_types` are what `layer_types` may call the others.
  HybridMixers(Config& config, Decoder& decoder,
               Decoder::Types attention_types = {"full_attention"});

  DeltaNet::Spec delta_net;
  SelfAttention::Spec attention;
  std::vector<bool> recurrent;
};

}  // namespace tandem
