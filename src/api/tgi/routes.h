#pragma once

#include "api/prompt_gate.h"
#include "http/router.h"

namespace tandem::tgi {

// Adds the routes of Text Generation Inference, other than health and metrics.
void add_routes(Router& router, const PromptGate& gate, const ModelRegistry& models,
                const ApiLimits& limits, int workers);

}  // namespace tandem::tgi
