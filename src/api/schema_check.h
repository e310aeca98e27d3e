#pragma once

#include "api/json_reader.h"

namespace tandem {

// Throws a RequestError that names the keyword, for a schema that is too costly to compile, or, if
// `strict`, has a keyword that XGrammar would pass over in silence.
void check_schema(const JsonField& schema, bool strict);
// The same limits, for a regular expression in `field`.
void check_pattern(std::string_view pattern, const JsonField& field);

}  // namespace tandem
