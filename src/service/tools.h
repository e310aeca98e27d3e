#pragma once

#include "grammar/source.h"
#include "service/conversation.h"
#include "text/reply/call_format.h"

namespace tandem {

// Throws a FieldError if a tool's name is unfit or taken, or if the choice cannot be met.
void check_tools(const Conversation& conversation);

// The definitions, as an array.
Json tool_definitions(const Conversation& conversation);
// Those that the chat template gets. Null if there are none.
Json listed_tool_definitions(const Conversation& conversation);

bool allows_parallel_calls(const ToolChoice& choice);

// The calls that the conversation allows, perhaps behind prose or left out for it.
AllowedCalls allowed_calls(const Conversation& conversation, const CallFormat& format,
                           bool allows_prose);

}  // namespace tandem
