// The layer for multi-token prediction that DeepSeek-V3 and Qwen3.5 were trained with.

#include "draft/draft_layer.h"
#include "model/ends.h"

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

}  // namespace

DrafterSpec describe_mtp(const ModelSpec& model) {
  const auto factory = [mtp = *model.mtp, norm = model.norm](const LayerKit& kit) {
    return std::make_unique<MtpLayer>(kit, mtp, norm);
  };
  return {.kind = kMtp,
          .hidden_states = {HiddenStateRequest::kOfAllRows},
          .layer = DraftLayerSpec{factory, model.hidden_size, model.norm}};
}

DraftEnds load_mtp_ends(const DraftSources& from) {
  const ModelSpec& model = from.target;
  return {.embedding = find_embedding(from.model, model),
          .final_norm = load_norm(from.own, model.mtp->final_norm, model.hidden_size, model.norm),
          .feeds_back_normalized = true,
          .head = {from.own, from.space, find_head(from.model, model), from.spec.tokens, true,
                   model.logit_scale}};
}

}  // namespace tandem
