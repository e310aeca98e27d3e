// Gemma 3: most layers see a window, and each branch is normed on both sides.

#include <cmath>

#include "model/families/decoder.h"

namespace tandem {
namespace {

class Gemma3Layer final : public Layer {
 public:
  Gemma3Layer(const LayerKit& kit, const NormSpec& norm, const SelfAttention::Spec& attention,
              const GatedMlp::Spec& mlp)
      : input_norm_(kit, "input_layernorm", norm),
        attention_(input_norm_.feeding(kit), attention),
        post_attention_norm_(kit, "post_attention_layernorm", norm),
        pre_mlp_norm_(kit, "pre_feedforward_layernorm", norm),
        mlp_(pre_mlp_norm_.feeding(kit), mlp),
        post_mlp_norm_(kit, "post_feedforward_layernorm", norm) {}

  void forward(StepContext& step, const Tensor& x) const override {
    step.add(x, post_attention_norm_(attention_(input_norm_(x), step), step));
    step.add(x, post_mlp_norm_(mlp_(pre_mlp_norm_(x), step), step));
  }

 private:
  Norm input_norm_;
  SelfAttention attention_;
  OutputNorm post_attention_norm_;
  Norm pre_mlp_norm_;
  GatedMlp mlp_;
  OutputNorm post_mlp_norm_;
};

}  // namespace

ModelSpec read_gemma3(Config& config, const SpecOptions& options) {
  // transformers never applies the cap on attention's scores.
  config.skip({"attn_logit_softcapping", "cache_implementation", "_sliding_window_pattern"});
  if (config.is_active("use_bidirectional_attention"))
    config.refuse("use_bidirectional_attention", "attention must be causal");
  Decoder decoder(config, options,
                  {.max_positions = 131072,
                   .cache_heads = 4,
                   .head_size = 256,
                   .rope_theta = 1e6,
                   .tied_embeddings = true,
                   .vocab_size = 262208,
                   .query_heads = 8,
                   .gating = Gating::kGeluTanh,
                   .rope = {.sliding_theta = 1e4}});
  ModelSpec& model = decoder.model;
  model.norm.offset = 1;
  model.embedding_scale = std::sqrt(static_cast<float>(model.hidden_size));
  model.logit_cap = read_logit_cap(config);
  const double query_scalar = config.positive_number("query_pre_attn_scalar").value_or(256);
  const int period = config.integer("sliding_window_pattern").value_or(6);
  const auto slides = [&](int layer) { return (layer + 1) % period != 0; };
  for (const std::optional<int> window : decoder.mixed_windows(4096, slides)) {
    SelfAttention::Spec attention = decoder.attention_with_bias_key(window);
    attention.scale = static_cast<float>(1 / std::sqrt(query_scalar));
    attention.head_norms = model.norm;
    model.layers.emplace_back([=, norm = model.norm, mlp = decoder.mlp()](const LayerKit& kit) {
      return std::make_unique<Gemma3Layer>(kit, norm, attention, mlp);
    });
  }
  // The config's length already includes its own linear scaling.
  if (!options.rope.factor) model.usual_context = model.max_positions;
  return model;
}

// Here transformers does not apply the cap on the logits either.
ModelSpec read_gemma3_multimodal(Config& config, const SpecOptions& options) {
  ModelSpec model = read_gemma3(config, options);
  model.logit_cap.reset();
  return model;
}

}  // namespace tandem
