#pragma once

#include "api/prompt_call.h"
#include "base/json_field.h"

namespace tandem::ollama {

void start_chat(const JsonField& body, const PromptCall& call);
void start_generate(const JsonField& body, const PromptCall& call);

}  // namespace tandem::ollama
