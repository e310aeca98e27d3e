#pragma once

#include "api/prompt_call.h"
#include "base/json_field.h"

namespace tandem::embeddings {

void embed_for_openai(const JsonField& body, const EncoderCall& call);
void embed_for_tei(const JsonField& body, const EncoderCall& call);
void embed_for_ollama(const JsonField& body, const EncoderCall& call);
// Ollama's older route.
void embed_one_for_ollama(const JsonField& body, const EncoderCall& call);

}  // namespace tandem::embeddings
