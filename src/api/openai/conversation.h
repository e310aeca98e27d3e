#pragma once

#include "api/json_reader.h"
#include "service/conversation.h"

namespace tandem::openai {

// Reads a chat request's messages, tools and template options.
Conversation read_conversation(const JsonField& body);
std::vector<Tool> read_tools(const JsonField& field);

}  // namespace tandem::openai
