#pragma once

// For templates that know no tools: these put them into the messages' own text.

#include "base/json.h"
#include "text/reply/call_format.h"

namespace tandem::openai {

// In the first system message, or in a new one.
void describe_tools(const Json& tools, CallFormat format, Json& messages);
// Calls join their turn's content, and results become a user's turn.
void spell_out_calls(CallFormat format, Json& messages);

}  // namespace tandem::openai
