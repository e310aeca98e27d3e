#include "grammar/schema_grammar.h"

#include <nlohmann/json.hpp>

#include "grammar/schema_check.h"
#include "grammar/source_check.h"

namespace tandem {

GrammarSource json_schema_grammar(const Json& schema, const std::string& param) {
  GrammarSource grammar{GrammarSource::kJsonSchema,
                        SchemaCheck().schema({&schema, param}, true).dump()};
  require_usable(grammar, param, true);
  return grammar;
}

GrammarSource regex_grammar(const std::string& pattern, const std::string& param) {
  const Json text = pattern;
  GrammarSource grammar{GrammarSource::kRegex, SchemaCheck().regex({&text, param})};
  require_usable(grammar, param, true);
  return grammar;
}

GrammarSource json_object_grammar() {
  return {GrammarSource::kJsonSchema, R"({"type": "object", "additionalProperties": true})"};
}

}  // namespace tandem
