#pragma once

#include "api/json_reader.h"
#include "api/prompt_call.h"
#include "api/tgi/parameters.h"

namespace tandem::tgi {

// Answers with one JSON value, or an event for each token.
void start_generate(const JsonField& body, const PromptCall& call, RouteOptions route);

}  // namespace tandem::tgi
