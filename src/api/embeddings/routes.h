#pragma once

#include "api/prompt_gate.h"

namespace tandem::embeddings {

// Embeddings and reranking, in OpenAI's, Cohere's, TEI's and Ollama's forms.
void add_routes(Router& router, const PromptGate& gate);

}  // namespace tandem::embeddings
