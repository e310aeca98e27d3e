// Granite, dense and with experts: Llama with a multiplier on the embedding, on attention's scores,
// on each branch and on the logits.

#include "model/families/decoder.h"

namespace tandem {
namespace {

template <typename FeedForward>
class GraniteLayer final : public Layer {
 public:
  GraniteLayer(const LayerKit& kit, const NormSpec& norm, const SelfAttention::Spec& attention,
               const typename FeedForward::Spec& feed_forward, float residual_multiplier)
      : input_norm_(kit, "input_layernorm", norm),
        attention_(input_norm_.feeding(kit), attention),
        post_attention_norm_(kit, "post_attention_layernorm", norm),
        feed_forward_(post_attention_norm_.feeding(kit), feed_forward),
        residual_multiplier_(residual_multiplier) {}

  void forward(StepContext& step, const Tensor& x) const override {
    step.add(x, attention_(input_norm_(x), step) * residual_multiplier_);
    step.add(x, feed_forward_(post_attention_norm_(x), step) * residual_multiplier_);
  }

 private:
  Norm input_norm_;
  SelfAttention attention_;
  Norm post_attention_norm_;
  FeedForward feed_forward_;
  float residual_multiplier_;
};

template <typename FeedForward>
ModelSpec read_with_multipliers(Config& config, Decoder& decoder,
                                const typename FeedForward::Spec& feed_forward) {
  const auto multiplier = [&](std::string_view key) {
    return static_cast<float>(config.positive_number(key).value_or(1));
  };
  ModelSpec& model = decoder.model;
  model.embedding_scale = multiplier("embedding_multiplier");
  model.logit_scale = 1 / multiplier("logits_scaling");
  SelfAttention::Spec attention = decoder.attention_with_bias_key();
  attention.scale = multiplier("attention_multiplier");  // in place of 1 / sqrt(head size)
  const float residual = multiplier("residual_multiplier");
  model.layers.assign(decoder.layers(), [=, norm = model.norm](const LayerKit& kit) {
    return std::make_unique<GraniteLayer<FeedForward>>(kit, norm, attention, feed_forward,
                                                       residual);
  });
  return model;
}

}  // namespace

ModelSpec read_granite(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, {.max_positions = 2048});
  GatedMlp::Spec mlp = decoder.mlp();
  mlp.bias = config.flag("mlp_bias").value_or(false);
  return read_with_multipliers<GatedMlp>(config, decoder, mlp);
}

ModelSpec read_granitemoe(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, {.max_positions = 2048});
  // It takes a softmax of the chosen experts' logits, which is a softmax of all, normalized.
  Experts::Spec experts = read_experts(config, "intermediate_size");
  experts.names = {"router.layer", "input_linear.weight", "output_linear.weight"};
  return read_with_multipliers<Experts>(config, decoder, experts);
}

}  // namespace tandem
