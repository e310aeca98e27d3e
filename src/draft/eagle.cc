// EAGLE-1 and -2: a layer that predicts the model's next final hidden state.

#include "draft/draft_layer.h"
#include "draft/eagle_block.h"

namespace tandem {
namespace {

class EagleLayer final : public Layer {
 public:
  EagleLayer(const LayerKit& kit, const DraftBlockSpec& block)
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
  if (config.integer("num_hidden_layers") > 1)
    config.refuse("num_hidden_layers", "only 1 is supported");
  const DraftBlockSpec block = read_draft_blocks(model, config, tensors, {"layers.0"}).front();
  require_fit("hidden size", block.hidden_size, model.hidden_size);
  const auto factory = [=](const LayerKit& kit) {
    return std::make_unique<EagleLayer>(kit, block);
  };
  return {.kind = kEagle,
          .hidden_states = {HiddenStateRequest::kOfAllRows},
          .layer = DraftLayerSpec{factory, block.hidden_size, block.norm}};
}

DraftEnds load_eagle_ends(const DraftSources& from) {
  DraftEnds ends{.embedding = find_draft_embedding(from, "", from.target.hidden_size),
                 .head = borrow_head(from)};
  from.tensors.skip(".rotary_emb.inv_freq");
  from.tensors.require_all_used();
  return ends;
}

}  // namespace tandem
