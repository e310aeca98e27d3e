#include "model/spec.h"

#include <algorithm>

#include "base/error.h"
#include "checkpoint/config.h"
#include "model/families/family.h"

namespace tandem {
namespace {

struct Family {
  std::string_view model_type;
  ModelSpec (*read)(Config&);
};

constexpr Family kFamilies[] = {
    {"llama", read_llama}, {"mistral", read_mistral}, {"qwen2", read_qwen2}, {"qwen3", read_qwen3}};
constexpr Family kSizedOnlyFamilies[] = {
    {"deepseek_v2", size_deepseek}, {"deepseek_v3", size_deepseek}, {"mixtral", size_mixtral}};

const Family& find_family(Config& config) {
  const auto model_type = config.text("model_type");
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) return family;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", family.model_type);
  }
  config.refuse("model_type", "it must be one of " + known);
}

void refuse_quantized(Config& config) {
  for (const std::string_view key : {"quantization_config", "quantization"}) {
    if (auto section = config.section(key)) {
      fail(
          "this checkpoint is already quantized ({}: {}), which Tandem does not read. Use the "
          "unquantized checkpoint that it was made from; --precision int8 or int4 quantizes that "
          "as it loads",
          key, section->text("quant_method").value_or("no method named"));
    }
  }
}

void refuse_other_tasks(Config& config) {
  for (const std::string& name :
       config.texts("architectures").value_or(std::vector<std::string>{})) {
    if (!name.ends_with("ForCausalLM")) {
      config.refuse("architectures", name + " does not generate text. Use a ...ForCausalLM model");
    }
  }
  if (config.flag("is_causal") == false) config.refuse("is_causal", "attention must be causal");
}

// Keys about training, bookkeeping or other programs. The API reads the token ids.
void skip_inert_keys(Config& config) {
  config.skip({"_name_or_path", "_attn_implementation_autoset", "attention_dropout", "bos_token_id",
               "dtype", "eos_token_id", "initializer_range", "is_llama_config", "pad_token_id",
               "pretraining_tp", "torch_dtype", "transformers.js_config", "transformers_version",
               "unsloth_fixed", "unsloth_version", "use_cache"});
}

}  // namespace

std::optional<int> ModelSpec::window() const {
  int widest = 0;
  for (const LayerSpec& layer : layers) {
    if (!layer.window) return std::nullopt;
    widest = std::max(widest, *layer.window);
  }
  return widest;
}

ModelSpec read_model_spec(const std::filesystem::path& folder) {
  Config config(folder);
  refuse_quantized(config);
  const Family& family = find_family(config);
  refuse_other_tasks(config);
  ModelSpec spec = family.read(config);
  spec.family = family.model_type;
  skip_inert_keys(config);
  spec.unknown_keys = config.unused_keys();
  return spec;
}

ModelSpec read_model_sizes(const std::filesystem::path& folder) {
  Config config(folder);
  for (const Family& family : kSizedOnlyFamilies) {
    if (family.model_type != config.text("model_type")) continue;
    ModelSpec spec = family.read(config);
    spec.family = family.model_type;
    spec.runnable = false;
    return spec;
  }
  return read_model_spec(folder);
}

}  // namespace tandem
