#pragma once

#include "base/json_field.h"
#include "service/conversation.h"

namespace tandem::anthropic {

// Reads a request's system prompt, messages, tools and whether to think.
Conversation read_conversation(const JsonField& body);

}  // namespace tandem::anthropic
