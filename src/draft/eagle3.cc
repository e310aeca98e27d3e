// EAGLE-3: a layer on three of the model's inner states, with a head for the frequent tokens.

#include <algorithm>

#include "draft/draft_layer.h"
#include "draft/eagle_block.h"
#include "model/ends.h"

namespace tandem {
namespace {

// `d2t` holds the distance from each of the head's rows to its token.
std::vector<TokenId> read_tokens(TensorSource& tensors, int count, int vocab_size) {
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

std::vector<int> read_source_layers(Config& config, int layers) {
  constexpr std::string_view kKey = "eagle_aux_hidden_state_layer_ids";
  std::vector<int> sources = config.integers(kKey, 0);
  // There, the numbers are those of the layers that the states come out of.
  if (auto section = config.section("eagle_config"); section && section->is_active(kKey)) {
    sources = section->integers(kKey, 0);
    for (int& layer : sources) ++layer;
  }
  if (sources.empty()) sources = {2, layers / 2, layers - 3};
  std::ranges::sort(sources);
  if (sources.size() != 3 || sources.front() < 0 || sources.back() >= layers) {
    config.refuse(kKey,
                  fmt::format("the drafter must read three of the model's {} layers", layers));
  }
  return sources;
}

class Eagle3Layer final : public Layer {
 public:
  Eagle3Layer(const LayerKit& kit, const EagleBlock::Spec& block)
      : embedding_norm_(kit.module(block.name), "input_layernorm", block.norm),
        hidden_norm_(kit.module(block.name), "hidden_norm", block.norm),
        block_(kit, block),
        pair_(kit.space.tensor("pair", 2 * kit.hidden_size)) {}

  void forward(StepContext& step, const Tensor& x) const override {
    const auto [embedding, hidden] = halves_of(x);
    embedding_norm_(embedding).into(halves_of(pair_).first, step);
    hidden_norm_(hidden).into(halves_of(pair_).second, step);
    block_(pair_, hidden, step);
  }

 private:
  Norm embedding_norm_;
  Norm hidden_norm_;
  EagleBlock block_;
  Tensor pair_;
};

}  // namespace

DrafterSpec describe_eagle3(const ModelSpec& model, Config& config, TensorSource& tensors) {
  EagleBlock::Spec block = EagleBlock::read(model, config, tensors, "midlayer");
  block.attention.input_size = 2 * block.hidden_size;
  const auto factory = [=](const LayerKit& kit) {
    return std::make_unique<Eagle3Layer>(kit, block);
  };
  const int count = config.integer("draft_vocab_size").value_or(model.vocab_size);
  DrafterSpec spec{.kind = kEagle3,
                   .layer = DraftLayerSpec{factory, block.hidden_size, block.norm}};
  spec.tokens = read_tokens(tensors, count, model.vocab_size);
  spec.hidden_states.entering = read_source_layers(config, static_cast<int>(model.layers.size()));
  return spec;
}

DraftEnds load_eagle3_ends(const DraftSources& from) {
  const WeightLoader& own = from.own;
  const int size = from.spec.layer->hidden_size;
  const int vocab_size = from.target.vocab_size;
  const bool own_embedding = own.has("embed_tokens.weight") || size != from.target.hidden_size;
  const bool mapped = own.has("d2t");
  const StoredTensor head =
      own.tensor("lm_head.weight", {mapped ? std::ssize(from.spec.tokens) : vocab_size, size});
  DraftEnds ends{.embedding = own_embedding ? own.tensor("embed_tokens.weight", {vocab_size, size})
                                            : find_embedding(from.model, from.target),
                 .final_norm = load_norm(own, "norm", size, from.spec.layer->norm),
                 .head = {own, from.space, head, from.spec.tokens, !mapped}};
  for (const char* part : {"d2t", "t2d", ".rotary_emb.inv_freq"}) from.tensors.skip(part);
  from.tensors.require_all_used();
  return ends;
}

}  // namespace tandem
