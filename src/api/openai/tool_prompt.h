#pragma once

// Messages, rewritten for templates that know less of tools than the API does.

#include "base/json.h"
#include "text/reply/call_format.h"

namespace tandem::openai {

// In the first system message, or in a new one.
void describe_tools(const Json& tools, CallFormat format, Json& messages);
// Calls join their turn's content, and results become a user's turn.
void spell_out_calls(CallFormat format, Json& messages);
// A turn with several calls becomes a turn for each, followed by its result.
void separate_calls(Json& messages);

}  // namespace tandem::openai
