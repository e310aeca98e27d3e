#include "checkpoint/gguf/architecture.h"

#include "base/error.h"
#include "base/log.h"

namespace tandem::gguf {
namespace {

constexpr Architecture kArchitectures[] = {
    {"llama", Architecture::kLlama},      {"smollm3", Architecture::kSmolLm3},
    {"granite", Architecture::kGranite},  {"granitemoe", Architecture::kGranite},
    {"qwen2", Architecture::kQwen2},      {"qwen3", Architecture::kQwen3},
    {"qwen3moe", Architecture::kQwen3},   {"qwen35", Architecture::kQwen35},
    {"qwen35moe", Architecture::kQwen35}, {"deepseek2", Architecture::kDeepSeek},
};

}  // namespace

bool Architecture::covers(std::string_view model_type) const {
  switch (kind) {
    case kLlama:
      return model_type == "llama" || model_type == "mistral" || model_type == "mixtral";
    case kGranite:
      return model_type.starts_with("granite");
    case kQwen3:
      return model_type == "qwen3" || model_type == "qwen3_moe";
    case kQwen35:
      return model_type.starts_with("qwen3_5");
    case kDeepSeek:
      return model_type.starts_with("deepseek_v");
    default:
      return model_type == name;
  }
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
  fail("{} has the architecture '{}', which Tandem does not run. It must be one of {}",
       metadata.origin(), printable(name->substr(0, 100)), known);
}

}  // namespace tandem::gguf
