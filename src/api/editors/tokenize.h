#pragma once

#include "api/prompt_call.h"
#include "base/json_field.h"

namespace tandem::editors {

// Three servers have this route, and the body tells whose is meant: `content` is llama.cpp's,
// `prompt` and `messages` are vLLM's, and `inputs` is TGI's.
void tokenize(const JsonField& body, const PromptCall& call);

// llama.cpp and vLLM take the same body, so the reply has the fields of both.
void detokenize(const JsonField& body, const PromptCall& call);

}  // namespace tandem::editors
