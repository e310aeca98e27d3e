#pragma once

#include "api/json_reader.h"
#include "api/prompt_call.h"

namespace tandem::openai {

// POST /v1/chat/completions. A bad request throws before anything is sent.
void start_chat(const JsonField& body, const PromptCall& call);

}  // namespace tandem::openai
