// The part of ConfigMaker that reads RoPE's keys.

#include "base/log.h"
#include "checkpoint/gguf/model_config.h"
#include "ops/stored_values.h"

namespace tandem::gguf {

Json& ConfigMaker::add_rope(std::int64_t head_size, std::string_view usual_scaling) {
  Json rope = make_rope_scaling(usual_scaling);
  rope["rope_theta"] = number("rope.freq_base").value_or(10000);
  const std::int64_t size = count("rope.dimension_count", head_size);
  if (size > head_size) refuse("rope.dimension_count", "it must be the size of a head");
  // The size is found again by rounding down.
  rope["partial_rotary_factor"] =
      size == head_size ? 1 : (static_cast<double>(size) + 0.5) / static_cast<double>(head_size);
  return config_["rope_parameters"] = std::move(rope);
}

Json& ConfigMaker::add_whole_head_rope() {
  if (count("rope.dimension_count", head_size()) != head_size())
    refuse("rope.dimension_count", "it must be the size of a head");
  return add_rope(head_size());
}

Json ConfigMaker::make_rope_scaling(std::string_view usual) const {
  std::string_view type = metadata_.text(key("rope.scaling.type")).value_or(usual);
  // Ollama's converter copies these from the config.
  if (type.empty() || type == "default") type = "none";
  if (type != "none" && type != "linear" && type != "yarn" && type != usual) {
    refuse("rope.scaling.type", fmt::format("it is '{}', but must be none, linear or yarn",
                                            printable(type.substr(0, 100))));
  }
  const double factor =
      number("rope.scaling.factor").value_or(number("rope.scale_linear").value_or(0));
  const bool scaled = type != "none" && factor != 0 && factor != 1;
  // Llama 3's scaling is stored as its result.
  if (const std::vector<float> divisors = rope_factors("rope_freqs.weight"); !divisors.empty()) {
    if (scaled) refuse("rope.scaling.factor", "it cannot be combined with rope_freqs.weight");
    return {{"rope_type", "divisors"}, {"divisors", divisors}};
  }
  if (!scaled) return {{"rope_type", "default"}};
  Json rope{{"rope_type", type}, {"factor", factor}};
  if (type != "yarn") return rope;
  rope["original_max_position_embeddings"] =
      count("rope.scaling.original_context_length", required("context_length"));
  for (const std::string name : {"beta_fast", "beta_slow"}) {
    for (const char* prefix : {"rope.scaling.", "rope.scaling.yarn_"}) {  // Ollama's, llama.cpp's
      if (const auto value = number(prefix + name); value > 0) rope[name] = *value;
    }
  }
  // The converter writes attention_factor here, which YaRN makes larger than 1, or else
  // attn_factor, which transformers and llama.cpp pass over. Published ones of those are at most 1.
  if (const auto gain = number("rope.scaling.yarn_attn_factor"); gain > 1)
    rope["attention_factor"] = *gain;
  if (const auto truncate = flag("rope.scaling.yarn_truncate")) rope["truncate"] = *truncate;
  // The converter drops mscale, which equals the other in every published config of DeepSeek's.
  if (const auto tenth = number("rope.scaling.yarn_log_multiplier"))
    rope["mscale"] = rope["mscale_all_dim"] = 10 * *tenth;
  return rope;
}

std::vector<float> ConfigMaker::rope_factors(std::string_view name) const {
  constexpr int kLongestHead = 1024;
  const Tensor* tensor = files_.find(name);
  if (tensor == nullptr) return {};
  if (tensor->rows != 1 || tensor->columns() > kLongestHead)
    fail("{} is damaged: {} is too large. Download it again", files_.origin(), name);
  std::vector<float> factors(tensor->columns(), 1);  // a plan does not depend on them
  if (tensor->file != nullptr) tensor->type->read_floats(tensor->row(0), 0, factors);
  if (!all_finite(factors)) refuse_not_finite({.name = tensor->name});
  return factors;
}

}  // namespace tandem::gguf
