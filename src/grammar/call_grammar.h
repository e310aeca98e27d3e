#pragma once

#include <span>
#include <string>

#include "base/json.h"
#include "grammar/rules.h"
#include "text/reply/call_format.h"

namespace tandem {

struct CallableTool {
  std::string name;
  const Json* parameters = nullptr;  // a JSON schema, if there is one
  bool strict = false;               // a schema that cannot be enforced is an error
  std::string param;                 // names the schema in errors
};

struct CallGrammarOptions {
  bool parallel = true;       // several calls may follow each other
  bool allows_prose = false;  // before the calls, or in their place
  std::string param;          // names the list of tools in errors
};

// For calls of these tools, as `format` writes them. Throws a FieldError.
GrammarSource call_grammar(std::span<const CallableTool> tools, const CallFormat& format,
                           const CallGrammarOptions& options);

}  // namespace tandem
