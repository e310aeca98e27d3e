#pragma once

#include "api/prompt_gate.h"
#include "http/router.h"

namespace tandem::openai {

// Adds the routes under /v1.
void add_routes(Router& router, const PromptGate& gate, const ModelRegistry& models);

}  // namespace tandem::openai
