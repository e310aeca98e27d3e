// EAGLE-1 and -2: a layer that predicts the model's next final hidden state.

#include "draft/draft_layer.h"
#include "draft/eagle_block.h"
#include "model/ends.h"

namespace tandem {
namespace {

class EagleLayer final : public Layer {
 public:
  EagleLayer(const LayerKit& kit, const EagleBlock::Spec& block)
      : projection_(kit, 2 * kit.hidden_size,
                    {{"fc", kit.hidden_size, kit.weights.has("fc.bias")}}),
        block_(kit, block),
        pair_(kit.activations("pair", 2 * kit.hidden_size)) {}

  void forward(StepContext& step, const Tensor& x) const override {
    const Tensor hidden = halves_of(x).second;
    projection_.into(hidden, Input{x}.into(pair_, step), step);
    block_(hidden, hidden, step);
  }

 private:
  Projection projection_;
  EagleBlock block_;
  Activations pair_;
};

}  // namespace

DrafterSpec describe_eagle(const ModelSpec& model, Config& config, const TensorSource& tensors) {
  const EagleBlock::Spec block = EagleBlock::read(model, config, tensors, "layers.0");
  require_fit("hidden size", block.hidden_size, model.hidden_size);
  const auto factory = [=](const LayerKit& kit) {
    return std::make_unique<EagleLayer>(kit, block);
  };
  return {.kind = kEagle,
          .hidden_states = {HiddenStateRequest::kOfAllRows},
          .layer = DraftLayerSpec{factory, block.hidden_size, block.norm}};
}

DraftEnds load_eagle_ends(const DraftSources& from) {
  const ModelSpec& model = from.target;
  DraftEnds ends{.embedding = from.own.has("embed_tokens.weight")
                                  ? from.own.tensor("embed_tokens.weight",
                                                    {model.vocab_size, model.hidden_size})
                                  : find_embedding(from.model, model),
                 .head = {from.own, from.space, find_head(from.model, model), from.spec.tokens,
                          true, model.logit_scale}};
  from.tensors.skip(".rotary_emb.inv_freq");
  from.tensors.require_all_used();
  return ends;
}

}  // namespace tandem
