#pragma once

#include "api/prompt_gate.h"

namespace tandem::ollama {

void add_routes(Router& router, const PromptGate& gate, const ModelRegistry& models);

}  // namespace tandem::ollama
