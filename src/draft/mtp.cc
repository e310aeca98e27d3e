// The layer for multi-token prediction that a model was trained with, or one that
// has been trained beside any model.

#include "draft/draft_layer.h"
#include "model/ends.h"
#include "model/layers/pre_norm_layer.h"

namespace tandem {
namespace {

class MtpLayer final : public Layer {
 public:
  MtpLayer(const LayerKit& kit, const MtpSpec& mtp, const NormSpec& norm)
      : embedding_norm_(kit, mtp.embedding_norm, norm),
        hidden_norm_(kit, mtp.hidden_norm, norm),
        projection_(kit, 2 * kit.hidden_size, {{mtp.projection, kit.hidden_size}}),
        block_(mtp.layer(kit.module(mtp.block))),
        pair_(kit.activations("pair", 2 * kit.hidden_size)) {}

  void forward(StepContext& step, const Tensor& x) const override {
    const auto [embedding, hidden] = halves_of(x);
    embedding_norm_(embedding).into(embedding, step);
    hidden_norm_(hidden).into(hidden, step);
    projection_.into(hidden, Input{x}.into(pair_, step), step);
    block_->forward(step, hidden);
  }

 private:
  Norm embedding_norm_;
  Norm hidden_norm_;
  Projection projection_;
  std::unique_ptr<Layer> block_;
  Activations pair_;
};

DrafterSpec describe_mtp_layer(const MtpSpec& mtp, const NormSpec& norm, int hidden_size) {
  const auto factory = [=](const LayerKit& kit) {
    return std::make_unique<MtpLayer>(kit, mtp, norm);
  };
  return {.kind = kMtp,
          .hidden_states = {HiddenStateRequest::kOfAllRows},
          .layer = DraftLayerSpec{factory, hidden_size, norm, "", mtp.final_norm, true}};
}

}  // namespace

DrafterSpec describe_mtp(const ModelSpec& model) {
  const MtpSpec& mtp = *model.mtp;
  DrafterSpec spec = describe_mtp_layer(mtp, model.norm, model.hidden_size);
  if (mtp.takes_whole_rows) {
    spec.layer->factory = [mtp](const LayerKit& kit) { return mtp.layer(kit.module(mtp.block)); };
    spec.layer->extra_columns = spec.hidden_states.extra_columns = model.extra_columns;
  }
  return spec;
}

// In the layout of the speculators library.
DrafterSpec describe_attached_mtp(const ModelSpec& model, Config& config,
                                  const TensorSource& tensors) {
  const std::string name = "mtp_layers.0";
  if (auto keys = config.section("transformer_layer_config");
      keys && keys->text("model_type") != "qwen3") {
    keys->refuse("model_type", "an MTP layer in a folder of its own must be like qwen3's");
  }
  const DraftBlockSpec block = read_draft_blocks(model, config, tensors, {name}).front();
  require_fit("hidden size", block.hidden_size, model.hidden_size);
  DrafterSpec spec = describe_mtp_layer(
      {pre_norm_layer(block.norm, block.attention, block.mlp), name, name + ".token_layernorm",
       name + ".hidden_layernorm", name + ".input_proj", name + ".final_layernorm"},
      block.norm, block.hidden_size);
  spec.tokens = read_chosen_tokens(model, config);
  return spec;
}

DraftEnds load_mtp_ends(const DraftSources& from) {
  const DraftLayerSpec& layer = *from.spec.layer;
  DraftEnds ends{.embedding = find_embedding(from.model, from.target),
                 .final_norm = load_norm(from.own, layer.final_norm, layer.hidden_size, layer.norm),
                 .head = borrow_head(from)};
  if (!from.spec.folder) return ends;
  for (const char* copied : {"embed_tokens.", "lm_head."}) from.tensors.skip(copied);
  from.tensors.require_all_used();
  return ends;
}

}  // namespace tandem
