#pragma once

#include <optional>

#include "api/json_reader.h"
#include "grammar/rules.h"

namespace tandem {

// OpenAI's `response_format` or TGI's `grammar`; each route takes the forms of both. Gives nothing
// for plain text.
std::optional<GrammarSource> read_format(const JsonField& field);

}  // namespace tandem
