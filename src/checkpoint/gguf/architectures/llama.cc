#include "checkpoint/gguf/architectures/architectures.h"
#include "checkpoint/gguf/model_config.h"
#include "checkpoint/gguf/module_names.h"

namespace tandem::gguf {

void describe_llama(ConfigMaker& file) {
  file.add_decoder();
  const std::int64_t window = file.count("attention.sliding_window");
  const bool slides = window > 0 && window < file.required("context_length");
  file["model_type"] = file.has_experts() ? "mixtral" : slides ? "mistral" : "llama";
  if (slides) file["sliding_window"] = window;
  file.add_whole_head_rope();
}

// Each key's second name is Ollama's.
void describe_mistral3(ConfigMaker& file) {
  const auto either = [&](std::string_view one, std::string_view other) {
    return file.number(one).value_or(file.number(other).value_or(0));
  };
  describe_llama(file);
  Json& rope = file["rope_parameters"];
  // Here the converter does not divide it by ten.
  const double all_dim = either("rope.scaling.yarn_log_multiplier", "rope.scaling.mscale_all_dim");
  rope.erase("mscale");
  rope.erase("mscale_all_dim");
  if (all_dim != 0 && rope["rope_type"] == "yarn") {
    rope["mscale"] = file.number("rope.scaling.mscale").value_or(1);
    rope["mscale_all_dim"] = all_dim;
  }
  const double beta = either("attention.temperature_scale", "rope.scaling_beta");
  if (beta == 0) return;
  rope["llama_4_scaling_beta"] = beta;
  rope["original_max_position_embeddings"] = file.required("rope.scaling.original_context_length");
  file["model_type"] = "ministral3";
}

void describe_smollm3(ConfigMaker& file) {
  file.add_decoder();
  file["model_type"] = "smollm3";
  for (const bool rotates : file.flags_by_layer("attention.rope_pattern"))
    file["no_rope_layers"].push_back(rotates ? 1 : 0);
  file.add_whole_head_rope();
}

// Within a head of q and of k, the converter has moved rows i and i + size / 2 to 2i and 2i + 1.
void name_llama(ModuleNames& names, Config& /*config*/) {
  const std::int64_t size = names.head_size;
  ModuleNames::name_attention(names.in_layers, names.heads * size, names.cache_heads * size,
                              {2, names.head_size / 2});
}

}  // namespace tandem::gguf
