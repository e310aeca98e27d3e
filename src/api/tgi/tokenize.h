#pragma once

#include "api/json_reader.h"
#include "api/prompt_call.h"

namespace tandem::tgi {

// POST /tokenize and /chat_tokenize: the very tokens that a generating route would use.
void tokenize(const JsonField& body, const PromptCall& call);
void tokenize_chat(const JsonField& body, const PromptCall& call);

// A token takes up to some fifty bytes of a reply.
void require_few_tokens(const JsonField& source, std::size_t count);

}  // namespace tandem::tgi
