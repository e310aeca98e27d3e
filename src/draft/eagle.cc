// EAGLE-1 and -2: a layer that predicts the model's next final hidden state.

#include "draft/draft_layer.h"
#include "model/families/family.h"
#include "model/token_tensors.h"

namespace tandem {
namespace {

DraftLayerWeights load_eagle_layer(const DraftSources& from) {
  const BlockKit& kit = from.own;
  const int size = kit.model.hidden_size;
  return {.pair_projection = kit.weights.pack(
              kit.weights.linear("fc", size, 2 * size, kit.weights.has("fc.bias"))),
          .layer = {kit.module("layers.0"), kit.model.layers.front(), from.memory}};
}

DraftEnds load_eagle_ends(const DraftSources& from, const WeightLoader& model) {
  const BlockKit& kit = from.own;
  DraftEnds ends{
      .embedding = kit.weights.has("embed_tokens.weight")
                       ? kit.weights.tensor("embed_tokens.weight",
                                            {kit.model.vocab_size, kit.model.hidden_size})
                       : find_embedding(model, from.target),
      .head = {kit.weights, kit.space, find_head(model, from.target), from.spec.tokens}};
  from.tensors.skip(".rotary_emb.inv_freq");
  from.tensors.require_all_used();
  return ends;
}

}  // namespace

ModelSpec read_eagle_layer(const ModelSpec& model, Config& config, const Safetensors& tensors,
                           const std::string& block) {
  const bool qkv_bias = tensors.contains(block + ".self_attn.q_proj.bias");
  ModelSpec layer =
      read_decoder(config, {.max_positions = 2048}, {.qkv_bias = qkv_bias, .input_norm = false});
  if (layer.layers.size() != 1) config.refuse("num_hidden_layers", "only 1 is supported");
  read_ropes(config, {}, layer);
  require_fit("hidden size", config.integer("target_hidden_size").value_or(layer.hidden_size),
              model.hidden_size);
  require_fit("vocabulary", layer.vocab_size, model.vocab_size);
  return layer;
}

DrafterSpec describe_eagle(const ModelSpec& model, Config& config, const Safetensors& tensors) {
  ModelSpec layer = read_eagle_layer(model, config, tensors, "layers.0");
  require_fit("hidden size", layer.hidden_size, model.hidden_size);
  return {.kind = kEagle, .taps = {TapSpec::kOfAllRows}, .layer = std::move(layer)};
}

constexpr DraftRecipe kEagleRecipe{load_eagle_layer, load_eagle_ends};

}  // namespace tandem
