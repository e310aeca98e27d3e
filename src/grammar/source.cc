#include "grammar/source.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace tandem {

std::string GrammarSource::key() const {
  std::string key = fmt::format("{} ", static_cast<const void*>(channels));
  if (answer) key += fmt::format("{} {}", static_cast<int>(answer->kind), answer->value->dump());
  if (!calls) return key;
  key += fmt::format("\n{} {} {}", static_cast<const void*>(calls->format), calls->parallel,
                     calls->allows_prose);
  for (const CallableTool& tool : calls->tools)
    key += fmt::format("\n{} {} {}", tool.name, tool.strict, tool.parameters->dump());
  return key;
}

}  // namespace tandem
