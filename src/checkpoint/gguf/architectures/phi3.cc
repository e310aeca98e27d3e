#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {

void describe_phi3(ConfigMaker& file) {
  file.add_decoder();
  file["model_type"] = "phi3";
  const std::int64_t window = file.count("attention.sliding_window");
  if (window > 0 && window < file.required("context_length")) file["sliding_window"] = window;
  Json& rope = file.add_rope(file.head_size(), "longrope");
  const std::vector<float> long_factors = file.rope_factors("rope_factors_long.weight");
  if (long_factors.empty()) return;
  rope["rope_type"] = "longrope";
  rope["long_factor"] = long_factors;
  rope["short_factor"] = file.rope_factors("rope_factors_short.weight");
  rope["original_max_position_embeddings"] = file.required("rope.scaling.original_context_length");
  if (const auto gain = file.number("rope.scaling.attn_factor")) rope["attention_factor"] = *gain;
}

void name_phi3(ModuleNames& names, Config& /*config*/) {
  names.in_layers["attn_qkv"] = {{"self_attn.qkv_proj"}};
  names.in_layers["ffn_up"] = {{"mlp.gate_up_proj"}};
}

}  // namespace tandem::gguf
