#pragma once

#include "api/prompt_call.h"
#include "base/json_field.h"

namespace tandem::embeddings {

// In Cohere's and Jina's form for a body with `documents`, and in TEI's for one with `texts`.
void rerank(const JsonField& body, const EncoderCall& call);

}  // namespace tandem::embeddings
