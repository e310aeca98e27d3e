#pragma once

#include <string>

#include "base/json_field.h"

namespace tandem {

// Checks the schemas and patterns of one grammar, and respells them where XGrammar would get them
// wrong. Throws a FieldError that names the field, if together they are too costly to compile.
class SchemaCheck {
 public:
  // If `strict`, it also refuses what XGrammar would pass over in silence.
  Json schema(const JsonField& schema, bool strict);
  std::string regex(const JsonField& field);

 private:
  double work_ = 0;  // about the milliseconds of compiling, for 50,000 tokens
};

}  // namespace tandem
