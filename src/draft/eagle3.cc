// EAGLE-3: a layer on three of the model's inner states, with a head for the frequent tokens.

#include <algorithm>

#include "draft/draft_layer.h"
#include "model/token_tensors.h"

namespace tandem {
namespace {

// `d2t` holds the distance from each of the head's rows to its token.
std::vector<TokenId> read_tokens(Safetensors& tensors, int count, int vocab_size) {
  if (count == vocab_size && !tensors.contains("d2t")) return {};
  const std::vector<std::int64_t> offsets = tensors.take_integers("d2t", count);
  std::vector<TokenId> tokens;
  for (int row = 0; row < count; ++row) {
    if (offsets[row] < -row || offsets[row] >= vocab_size - row) {
      fail("tensor d2t names a token outside the vocabulary of {}", vocab_size);
    }
    tokens.push_back(static_cast<TokenId>(row + offsets[row]));
  }
  return tokens;
}

std::vector<int> read_taps(Config& config, int layers) {
  constexpr std::string_view kKey = "eagle_aux_hidden_state_layer_ids";
  std::vector<int> taps = config.integers(kKey, 0);
  // There, the numbers are those of the layers that the states come out of.
  if (auto section = config.section("eagle_config"); section && section->is_active(kKey)) {
    taps = section->integers(kKey, 0);
    for (int& layer : taps) ++layer;
  }
  if (taps.empty()) taps = {2, layers / 2, layers - 3};
  std::ranges::sort(taps);
  if (taps.size() != 3 || taps.front() < 0 || taps.back() >= layers) {
    config.refuse(kKey,
                  fmt::format("the drafter must read three of the model's {} layers", layers));
  }
  return taps;
}

DraftLayerWeights load_eagle3_layer(const DraftSources& from) {
  const BlockKit& kit = from.own;
  const int size = kit.model.hidden_size;
  return {.taps_projection =
              kit.weights.pack(kit.weights.linear("fc", size, 3 * from.target.hidden_size)),
          .embedding_norm = kit.norm("midlayer.input_layernorm", size),
          .hidden_norm = kit.norm("midlayer.hidden_norm", size),
          .layer = {kit.module("midlayer"), kit.model.layers.front(), from.memory}};
}

DraftEnds load_eagle3_ends(const DraftSources& from, const WeightLoader& model) {
  const BlockKit& kit = from.own;
  const int size = kit.model.hidden_size;
  const bool own_embedding =
      kit.weights.has("embed_tokens.weight") || size != from.target.hidden_size;
  const bool mapped = kit.weights.has("d2t");
  const StoredTensor head = kit.weights.tensor(
      "lm_head.weight", {mapped ? std::ssize(from.spec.tokens) : kit.model.vocab_size, size});
  DraftEnds ends{.embedding = own_embedding ? kit.weights.tensor("embed_tokens.weight",
                                                                 {kit.model.vocab_size, size})
                                            : find_embedding(model, from.target),
                 .final_norm = kit.norm("norm", size),
                 .head = {kit.weights, kit.space, head, from.spec.tokens, !mapped}};
  for (const char* part : {"d2t", "t2d", ".rotary_emb.inv_freq"}) from.tensors.skip(part);
  from.tensors.require_all_used();
  return ends;
}

}  // namespace

DrafterSpec describe_eagle3(const ModelSpec& model, Config& config, Safetensors& tensors) {
  ModelSpec layer = read_eagle_layer(model, config, tensors, "midlayer");
  layer.layers.front().input_size = 2 * layer.hidden_size;
  const int count = config.integer("draft_vocab_size").value_or(model.vocab_size);
  DrafterSpec spec{.kind = kEagle3, .layer = std::move(layer)};
  spec.tokens = read_tokens(tensors, count, model.vocab_size);
  spec.taps.entering = read_taps(config, static_cast<int>(model.layers.size()));
  return spec;
}

constexpr DraftRecipe kEagle3Recipe{load_eagle3_layer, load_eagle3_ends};

}  // namespace tandem
