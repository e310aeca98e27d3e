#include "model/families/family.h"

namespace tandem {
namespace {

void require_whole_heads(Config& config) {
  if (config.positive_number("partial_rotary_factor").value_or(1) != 1) {
    config.refuse("partial_rotary_factor", "only 1 is supported");
  }
}

Llama3Scaling read_llama3(Config& config, Config& section, int max_positions) {
  constexpr std::string_view kLength = "original_max_position_embeddings";
  const Llama3Scaling scaling{
      .factor = section.required_positive_number("factor"),
      .low_frequency_factor = section.required_positive_number("low_freq_factor"),
      .high_frequency_factor = section.required_positive_number("high_freq_factor"),
      .original_length = static_cast<double>(
          config.integer(kLength).value_or(section.integer(kLength).value_or(max_positions)))};
  if (scaling.high_frequency_factor <= scaling.low_frequency_factor) {
    section.refuse("high_freq_factor", "it must be above low_freq_factor");
  }
  return scaling;
}

}  // namespace

RopeSpec read_rope(Config& config, int max_positions) {
  RopeSpec rope;
  rope.theta = config.positive_number("rope_theta").value_or(rope.theta);
  require_whole_heads(config);
  if (config.flag("rope_interleaved").value_or(false)) {
    config.refuse("rope_interleaved", "only false is supported");
  }

  // As in transformers, the older spelling wins.
  std::optional<Config> section = config.section("rope_parameters");
  if (auto older = config.section("rope_scaling")) section = std::move(older);
  if (!section) return rope;

  rope.theta = section->positive_number("rope_theta").value_or(rope.theta);
  require_whole_heads(*section);
  const std::string_view type_key = section->text("rope_type") ? "rope_type" : "type";
  section->skip({"type"});
  const std::string type = section->text(type_key).value_or("default");
  if (type == "llama3") {
    rope.llama3 = read_llama3(config, *section, max_positions);
  } else if (type != "default") {
    section->refuse(type_key, "the supported RoPE types are default and llama3");
  }
  for (const std::string& key : section->unused_keys()) {
    section->refuse(key, "it is no setting of RoPE type " + type);
  }
  return rope;
}

}  // namespace tandem
