// gpt-oss: attention with sinks, a short window in every other layer, and experts with biases and a
// clamped gate.

#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_gpt_oss(Config& config, const SpecOptions& options) {
  config.skip({"experts_per_token", "initial_context_length"});  // repeats of other keys
  Decoder decoder(
      config, options,
      {.max_positions = 131072,
       .cache_heads = 8,
       .head_size = 64,
       .norm_epsilon = 1e-5,
       .rope_theta = 150000,
       .rope = {.usual_section = R"({"rope_type": "yarn", "factor": 32, "truncate": false,
                                                 "original_max_position_embeddings": 4096})"}});
  Experts::Spec experts = read_experts(config, "intermediate_size");
  experts.names.router = "router";
  experts.linear_biases = experts.interleaved = experts.transposed = true;
  const auto limit = static_cast<float>(config.positive_number("swiglu_limit").value_or(7));
  const auto alpha = static_cast<float>(config.positive_number("swiglu_alpha").value_or(1.702));
  experts.gating = {Gating::kClamped, limit, limit, alpha};

  const bool bias = config.flag("attention_bias").value_or(true);
  for (const std::optional<int> window :
       decoder.mixed_windows(128, [](int layer) { return layer % 2 == 0; })) {
    SelfAttention::Spec attention = decoder.attention(window);
    attention.qkv_bias = attention.output_bias = bias;
    attention.sinks = true;
    decoder.add_layer(attention, experts);
  }
  return decoder.model;
}

}  // namespace tandem
