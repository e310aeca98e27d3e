#pragma once

// Grammars for an answer. They throw a FieldError that names `param`, or a part of it, if the
// source is malformed or too costly, or if output under it might not be valid.

#include <string>

#include "base/json.h"
#include "grammar/rules.h"

namespace tandem {

GrammarSource json_schema_grammar(const Json& schema, const std::string& param);
GrammarSource regex_grammar(const std::string& pattern, const std::string& param);
GrammarSource json_object_grammar();

}  // namespace tandem
