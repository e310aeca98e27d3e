// The layer for multi-token prediction that DeepSeek-V3 and Qwen3.5 were trained with.

#include "draft/draft_layer.h"
#include "model/token_tensors.h"

namespace tandem {
namespace {

DraftLayerWeights load_mtp_layer(const DraftSources& from) {
  const BlockKit& kit = from.own;
  const MtpSpec& names = *from.target.mtp;
  const int size = kit.model.hidden_size;
  return {.embedding_norm = kit.norm(names.embedding_norm, size),
          .hidden_norm = kit.norm(names.hidden_norm, size),
          .pair_projection = kit.weights.pack(kit.weights.linear(names.projection, size, 2 * size)),
          .layer = {kit.module(names.block), kit.model.layers.front(), from.memory}};
}

DraftEnds load_mtp_ends(const DraftSources& from, const WeightLoader& model) {
  const BlockKit& kit = from.own;
  return {.embedding = find_embedding(model, from.target),
          .final_norm = kit.norm(from.target.mtp->final_norm, kit.model.hidden_size),
          .feeds_back_normalized = true,
          .head = {kit.weights, kit.space, find_head(model, from.target), from.spec.tokens}};
}

}  // namespace

DrafterSpec describe_mtp(const ModelSpec& model) {
  ModelSpec layer = model;
  layer.layers = {model.mtp->layer};
  layer.adapters.clear();
  return {.kind = kMtp, .taps = {TapSpec::kOfAllRows}, .layer = std::move(layer)};
}

constexpr DraftRecipe kMtpRecipe{load_mtp_layer, load_mtp_ends};

}  // namespace tandem
