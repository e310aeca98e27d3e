#pragma once

#include "api/prompt_call.h"
#include "base/json_field.h"

namespace tandem::editors {

// llama.cpp's /infill.
void start_infill(const JsonField& body, const PromptCall& call);

}  // namespace tandem::editors
