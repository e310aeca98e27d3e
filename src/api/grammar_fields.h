#pragma once

#include <optional>

#include "api/json_reader.h"
#include "api/text_stream.h"

namespace tandem {

// OpenAI's `response_format` or TGI's `grammar`; each route takes the forms of both. Gives nothing
// for plain text.
std::optional<GrammarSource> read_format(const JsonField& field);

// Throws a RequestError that names `field` if the grammar is malformed or too large, or, if
// `strict`, if output under it might not be valid.
void require_usable(const GrammarSource& grammar, const JsonField& field, bool strict);

// As one more that the output may match.
void add_grammar(GrammarSource grammar, Request& request, TextOptions& text);

}  // namespace tandem
