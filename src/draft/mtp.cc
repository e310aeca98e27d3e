// The layer for multi-token prediction that DeepSeek-V3 and Qwen3.5 were trained with.

#include "draft/draft_net.h"
#include "model/token_tensors.h"

namespace tandem {

DrafterSpec describe_mtp(const ModelSpec& model) {
  ModelSpec layer = model;
  layer.layers = {model.mtp->layer};
  layer.adapters.clear();
  return {.kind = kMtp, .taps = {TapSpec::kOfAllRows}, .layer = std::move(layer)};
}

std::unique_ptr<Drafter> load_mtp(const DraftTarget& target, const DrafterSpec& spec) {
  return make_layer_drafter(target, spec, [&](const DraftSources& from) -> DraftWeights {
    const BlockKit& kit = from.own;
    const MtpSpec& names = *target.spec.mtp;
    const int size = kit.model.hidden_size;
    return {
        .embedding = find_embedding(from.model, target.spec),
        .embedding_norm = kit.norm(names.embedding_norm, size),
        .hidden_norm = kit.norm(names.hidden_norm, size),
        .pair_projection = kit.weights.pack(kit.weights.linear(names.projection, size, 2 * size)),
        .layer = {kit.module(names.block), kit.model.layers.front(), from.memory},
        .final_norm = kit.norm(names.final_norm, size),
        .feeds_back_normalized = true,
        .head = {kit.weights, kit.space, find_head(from.model, target.spec), spec.tokens}};
  });
}

}  // namespace tandem
