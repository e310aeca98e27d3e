#pragma once

#include "api/json_reader.h"
#include "service/served_model.h"

namespace tandem::openai {

// Checks a chat request's messages, tools and template options, and renders them.
ChatPrompt read_chat_prompt(const JsonField& body, const ServedModel& model);

}  // namespace tandem::openai
