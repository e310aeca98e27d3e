#pragma once

#include <string>

#include "api/prompt_call.h"

namespace tandem::anthropic {

// Runs the plan, and answers with a message or a stream of its events.
void respond(const PromptCall& call, GenerationPlan plan, std::string model_name);

}  // namespace tandem::anthropic
