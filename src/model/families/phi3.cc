// Phi-3 and Phi-4: Llama with its linears stored together.

#include "model/families/decoder.h"

namespace tandem {

ModelSpec read_phi3(Config& config, const SpecOptions& options) {
  // transformers reads none of these, and published models have no biases.
  config.skip({"attention_bias", "embd_pdrop", "full_attn_mod", "interpolate_factor",
               "lm_head_bias", "mlp_bias", "original_max_position_embeddings", "resid_pdrop"});
  Decoder decoder(
      config, options,
      {.max_positions = 4096, .norm_epsilon = 1e-5, .rope = {.calls_longrope_yarn = true}});
  SelfAttention::Spec attention = decoder.attention(config.integer("sliding_window"));
  attention.linears = {"qkv_proj", "", "", "o_proj"};
  GatedMlp::Spec mlp = decoder.mlp();
  mlp.gate_up = "gate_up_proj";
  for (int layer = 0; layer < decoder.layers(); ++layer) decoder.add_layer(attention, mlp);
  return decoder.model;
}

}  // namespace tandem
