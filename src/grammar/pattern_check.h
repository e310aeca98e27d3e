#pragma once

#include <string>

#include "base/json_field.h"

namespace tandem {

struct Pattern {
  std::string text;        // in a spelling that XGrammar reads rightly
  double fixed_bytes = 0;  // that leave no choice: at most, in one stretch
  double work = 0;         // as in SchemaCheck
};

// Throws a FieldError that names `field`. Errors of syntax are left to XGrammar.
Pattern read_pattern(std::string_view pattern, const JsonField& field);

}  // namespace tandem
