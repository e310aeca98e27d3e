// Granite, dense and with experts: Llama with a multiplier on the embedding, on attention's scores,
// on each branch and on the logits. Granite 4 has Mamba-2 in most layers.

#include <nlohmann/json.hpp>

#include "model/families/decoder.h"
#include "model/layers/mamba.h"

namespace tandem {
namespace {

template <typename Mixer, typename FeedForward>
class GraniteLayer final : public Layer {
 public:
  GraniteLayer(const LayerKit& kit, const NormSpec& norm, const typename Mixer::Spec& mixer,
               const typename FeedForward::Spec& feed_forward, float residual_multiplier)
      : input_norm_(kit, "input_layernorm", norm),
        mixer_(input_norm_.feeding(kit), mixer),
        post_attention_norm_(kit, "post_attention_layernorm", norm),
        feed_forward_(post_attention_norm_.feeding(kit), feed_forward),
        residual_multiplier_(residual_multiplier) {}

  void forward(StepContext& step, const Tensor& x) const override {
    step.add(x, mixer_(input_norm_(x), step) * residual_multiplier_);
    step.add(x, feed_forward_(post_attention_norm_(x), step) * residual_multiplier_);
  }

 private:
  Norm input_norm_;
  Mixer mixer_;
  Norm post_attention_norm_;
  FeedForward feed_forward_;
  float residual_multiplier_;
};

// Sets those around the layers, and adds layers with the others.
class Multipliers {
 public:
  Multipliers(Config& config, Decoder& decoder)
      : attention(decoder.attention_with_bias_key()), model_(decoder.model) {
    const auto multiplier = [&](std::string_view key) {
      return static_cast<float>(config.positive_number(key).value_or(1));
    };
    model_.embedding_scale = multiplier("embedding_multiplier");
    model_.logit_scale = 1 / multiplier("logits_scaling");
    attention.scale = multiplier("attention_multiplier");  // in place of 1 / sqrt(head size)
    residual_ = multiplier("residual_multiplier");
  }

  template <typename MixerSpec, typename FeedForwardSpec>
  void add_layer(const MixerSpec& mixer, const FeedForwardSpec& feed_forward) {
    using Own = GraniteLayer<typename MixerSpec::Module, typename FeedForwardSpec::Module>;
    model_.layers.emplace_back(
        [mixer, feed_forward, norm = model_.norm, residual = residual_](const LayerKit& kit) {
          return std::make_unique<Own>(kit, norm, mixer, feed_forward, residual);
        });
  }

  SelfAttention::Spec attention;

 private:
  ModelSpec& model_;
  float residual_ = 1;
};

ModelSpec read_with_multipliers(Config& config, Decoder& decoder, const auto& feed_forward) {
  Multipliers granite(config, decoder);
  for (int layer = 0; layer < decoder.layers(); ++layer)
    granite.add_layer(granite.attention, feed_forward);
  return decoder.model;
}

// It takes a softmax of the chosen experts' logits, which is a softmax of all, normalized.
Experts::Spec read_granite_experts(Config& config) {
  Experts::Spec experts = read_experts(config, "intermediate_size");
  experts.names = {"router.layer", "input_linear.weight", "output_linear.weight"};
  return experts;
}

Mamba::Spec read_mamba(Config& config, const ModelSpec& model) {
  config.skip({"mamba_chunk_size", "mamba_d_head"});
  const int heads = read_head_count(config, "mamba_n_heads", 128);
  const std::int64_t width =
      std::int64_t{config.integer("mamba_expand").value_or(2)} * model.hidden_size;
  if (width % heads != 0 || width / heads > kLargestHead)
    config.refuse("mamba_n_heads",
                  "it must divide mamba_expand * hidden_size into heads of at most 1024");
  const DeltaShape shape{
      read_head_count(config, "mamba_n_groups", 1), heads,
      read_head_size(config, "mamba_d_state", 256), static_cast<int>(width / heads),
      read_kernel_size(config, "mamba_d_conv"),     RecurrentRule::kMamba};
  if (heads % shape.key_heads != 0) config.refuse("mamba_n_groups", "it must divide mamba_n_heads");
  const Json limits = config.json("time_step_limit");
  if (!limits.is_null() && limits != Json::parse(R"([0, {"__float__": "Infinity"}])"))
    config.refuse("time_step_limit", "only 0 and infinity are supported");
  return {shape, model.norm, config.flag("mamba_conv_bias").value_or(true),
          config.flag("mamba_proj_bias").value_or(false)};
}

}  // namespace

ModelSpec read_granite(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, {.max_positions = 2048});
  GatedMlp::Spec mlp = decoder.mlp();
  mlp.bias = config.flag("mlp_bias").value_or(false);
  return read_with_multipliers(config, decoder, mlp);
}

ModelSpec read_granitemoe(Config& config, const SpecOptions& options) {
  Decoder decoder(config, options, {.max_positions = 2048});
  return read_with_multipliers(config, decoder, read_granite_experts(config));
}

ModelSpec read_granitemoehybrid(Config& config, const SpecOptions& options) {
  config.skip({"init_method", "normalization_function", "num_experts_per_tok",
               "output_router_logits", "router_aux_loss_coef"});
  Decoder decoder(config, options, {.max_positions = 2048});
  Multipliers granite(config, decoder);
  decoder.model.has_rope = config.text("position_embedding_type") == "rope";
  if (!decoder.model.has_rope) granite.attention.rope.reset();
  const Mamba::Spec mamba = read_mamba(config, decoder.model);
  const GatedMlp::Spec mlp{.size = read_width(config, "shared_intermediate_size", 1024),
                           .name = "shared_mlp",
                           .gate_up = "input_linear",
                           .down = "output_linear"};
  std::optional<Experts::Spec> experts;
  if (config.integer("num_local_experts", 0) != 0) {
    experts = read_granite_experts(config);
    experts->shared = mlp;
  }
  const auto add_layer = [&](const auto& mixer) {
    experts ? granite.add_layer(mixer, *experts) : granite.add_layer(mixer, mlp);
  };
  const char* key = config.is_active("layer_types") ? "layer_types" : "layers_block_type";
  const auto listed =
      decoder.layers_of_type({"mamba", "linear_attention"}, {"attention", "full_attention"}, key);
  for (const bool recurrent : listed.value_or(std::vector(decoder.layers(), true)))
    recurrent ? add_layer(mamba) : add_layer(granite.attention);
  return decoder.model;
}

}  // namespace tandem
