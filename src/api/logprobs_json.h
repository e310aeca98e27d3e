#pragma once

#include <span>
#include <string>

#include "api/json_writer.h"
#include "service/reply.h"
#include "text/tokenizer.h"

namespace tandem {

// How return_tokens_as_token_ids spells a token.
inline std::string token_id_name(TokenId token) { return "token_id:" + std::to_string(token); }

// An array of {"token", "logprob", "bytes", "top_logprobs"}, as OpenAI's chat and Ollama have it.
void write_token_logprobs(JsonWriter& json, std::span<const ReplyToken> tokens,
                          const Tokenizer& tokenizer, bool tokens_as_ids);

}  // namespace tandem
