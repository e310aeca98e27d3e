#pragma once

// The kinds of block. Each `kit` is that of the whole layer.

#include <memory>

#include "model/layers/block.h"

namespace tandem {

std::unique_ptr<Mixer> make_self_attention(const BlockKit& kit, const LayerSpec& layer,
                                           const PagedCache& cache);
std::unique_ptr<Mixer> make_latent_attention(const BlockKit& kit, const LayerSpec& layer,
                                             const PagedCache& cache);
std::unique_ptr<Mixer> make_delta_net(const BlockKit& kit, const DeltaShape& shape,
                                      const RecurrentStates& states);

std::unique_ptr<FeedForward> make_gated_mlp(const BlockKit& kit, const LayerSpec& layer);
std::unique_ptr<FeedForward> make_experts(const BlockKit& kit, const LayerSpec& layer);

}  // namespace tandem
