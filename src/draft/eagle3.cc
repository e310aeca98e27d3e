// EAGLE-3: a layer on three of the model's inner states, with a head for the frequent tokens.

#include <algorithm>

#include "draft/draft_net.h"
#include "model/token_tensors.h"

namespace tandem {
namespace {

// `d2t` holds the distance from each of the head's rows to its token.
std::vector<TokenId> read_tokens(Safetensors& tensors, int count, int vocab_size) {
  const bool mapped = count != vocab_size || tensors.contains("d2t");
  const auto offsets =
      mapped ? tensors.take_integers("d2t", count) : std::vector<std::int64_t>(count);
  std::vector<TokenId> tokens;
  for (int row = 0; row < count; ++row) {
    if (offsets[row] < -row || offsets[row] >= vocab_size - row) {
      fail("tensor d2t names a token outside the vocabulary of {}", vocab_size);
    }
    tokens.push_back(static_cast<TokenId>(row + offsets[row]));
  }
  return tokens;
}

}  // namespace

DrafterSpec describe_eagle3(const ModelSpec& model, Config& config, Safetensors& tensors) {
  ModelSpec layer = read_eagle_layer(model, config, tensors, "midlayer");
  layer.layers.front().input_size = 2 * layer.hidden_size;
  const int layers = static_cast<int>(model.layers.size());
  if (layers < 3) fail("EAGLE-3 needs a model of at least 3 layers");
  const int count = config.integer("draft_vocab_size").value_or(model.vocab_size);
  DrafterSpec spec{.kind = kEagle3, .layer = std::move(layer)};
  spec.tokens = read_tokens(tensors, count, model.vocab_size);
  spec.taps.entering = {2, layers / 2, layers - 3};
  std::ranges::sort(spec.taps.entering);
  return spec;
}

std::unique_ptr<Drafter> load_eagle3(const DraftTarget& target, const DrafterSpec& spec) {
  return make_layer_drafter(target, spec, [&](const DraftSources& from) {
    const BlockKit& kit = from.own;
    const int size = kit.model.hidden_size;
    const bool own_embedding =
        kit.weights.has("embed_tokens.weight") || size != target.spec.hidden_size;
    const StoredTensor head = kit.weights.tensor("lm_head.weight", {std::ssize(spec.tokens), size});
    DraftWeights weights{
        .embedding = own_embedding
                         ? kit.weights.tensor("embed_tokens.weight", {kit.model.vocab_size, size})
                         : find_embedding(from.model, target.spec),
        .taps_projection =
            kit.weights.pack(kit.weights.linear("fc", size, 3 * target.spec.hidden_size)),
        .embedding_norm = kit.norm("midlayer.input_layernorm", size),
        .hidden_norm = kit.norm("midlayer.hidden_norm", size),
        .layer = {kit.module("midlayer"), kit.model.layers.front(), from.memory},
        .final_norm = kit.norm("norm", size),
        .head = {kit.weights, kit.space, head, spec.tokens, false}};
    for (const char* part : {"d2t", "t2d", ".rotary_emb.inv_freq"}) from.tensors.skip(part);
    from.tensors.require_all_used();
    return weights;
  });
}

}  // namespace tandem
