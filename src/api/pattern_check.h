#pragma once

#include <string>

#include "api/json_reader.h"

namespace tandem {

struct Pattern {
  std::string text;         // in a spelling that XGrammar reads rightly
  double forced_bytes = 0;  // at most, in one stretch
  double work = 0;          // as in SchemaCheck
};

// Throws a RequestError that names `field`. Errors of syntax are left to XGrammar.
Pattern read_pattern(std::string_view pattern, const JsonField& field);

}  // namespace tandem
