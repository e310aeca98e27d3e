#pragma once

#include <optional>

#include "api/json_reader.h"
#include "grammar/source.h"

namespace tandem {

// OpenAI's `response_format`, or TGI's `grammar`. Nothing if any text will do.
std::optional<AnswerFormat> read_format(const JsonField& field);

// That, or whichever field of vLLM or llama.cpp a request on OpenAI's routes has in its place.
std::optional<AnswerFormat> read_any_format(const JsonField& body);

// The same as OpenAI's, but with `schema` beside `type`, as Anthropic and the Responses API have
// it.
std::optional<AnswerFormat> read_flat_format(const JsonField& field);

// Ollama's `format`: "json", or a schema.
std::optional<AnswerFormat> read_json_or_schema(const JsonField& field);

}  // namespace tandem
