#pragma once

#include "api/prompt_gate.h"

namespace tandem::responses {

void add_routes(Router& router, const PromptGate& gate);

}  // namespace tandem::responses
