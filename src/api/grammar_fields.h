#pragma once

#include <optional>

#include "api/json_reader.h"
#include "api/text_stream.h"

namespace tandem {

// OpenAI's `response_format` or TGI's `grammar`; each route takes the forms of both. Gives nothing
// for plain text.
std::optional<GrammarSource> read_format(const JsonField& field);

// As one more that the output may match.
void add_grammar(GrammarSource grammar, Request& request, TextOptions& text);

}  // namespace tandem
