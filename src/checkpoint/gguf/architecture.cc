#include "checkpoint/gguf/architecture.h"

#include <algorithm>

#include "base/error.h"
#include "base/likeness.h"
#include "base/log.h"
#include "checkpoint/gguf/architectures/architectures.h"

namespace tandem::gguf {
namespace {

// Keys that give a design away, the rarest first.
constexpr std::pair<std::string_view, std::string_view> kTelltaleKeys[] = {
    {"hyper_connection.count", "qwen4exp"},  {"attention.indexer.top_k", "deepseek32"},
    {"attention.kv_lora_rank", "deepseek2"}, {"full_attention_interval", "qwen35"},
    {"ssm.state_size", "granitehybrid"},     {"attention.shared_kv_layers", "gemma4"},
    {"expert_shared_count", "glm4moe"},      {"expert_count", "qwen3moe"},
    {"final_logit_softcapping", "gemma3"}};

std::string_view nearest_architecture(const Metadata& metadata, std::string_view name) {
  const auto likeness = [&](const Architecture& each) { return name_likeness(name, each.name); };
  const Architecture& alike = *std::ranges::max_element(kArchitectures, {}, likeness);
  if (likeness(alike) > 0) return alike.name;
  for (const auto& [key, architecture] : kTelltaleKeys) {
    if (metadata.contains(fmt::format("{}.{}", name, key))) return architecture;
  }
  return "llama";
}

}  // namespace

bool Architecture::covers(std::string_view model_type) const {
  constexpr std::string_view kText = "_text";
  if (model_type.ends_with(kText)) model_type.remove_suffix(kText.size());
  return fmt::format(" {}", model_types).find(fmt::format(" {} ", model_type)) != std::string::npos;
}

const Architecture& find_architecture(const Metadata& metadata) {
  constexpr std::string_view kKey = "general.architecture";
  const std::optional<std::string_view> name = metadata.text(kKey);
  if (!name) metadata.fail_lacking(kKey);
  std::string known;
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return architecture;
    known += fmt::format("{}{}", known.empty() ? "" : ", ", architecture.name);
  }
  fail(
      "{} has the architecture '{}', which Tandem does not run. It must be one of {}. The nearest "
      "to this model is {}",
      metadata.origin(), printable(name->substr(0, 100)), known,
      nearest_architecture(metadata, *name));
}

}  // namespace tandem::gguf
