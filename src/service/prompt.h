#pragma once

// From a request's text to its prompt. What they throw is a FieldError that is meant for the
// client.

#include <string>
#include <string_view>
#include <vector>

#include "service/conversation.h"
#include "service/served_model.h"

namespace tandem {

// Checks the tools, repairs the history and renders the chat template.
ChatPrompt render_prompt(const ServedModel& model, const Conversation& conversation);

// Special tokens that `text` spells are parsed. `param` is the field that it came from.
std::vector<TokenId> encode_raw_prompt(const ServedModel& model, std::string_view text,
                                       bool add_special_tokens, const std::string& param);

// For text that is about to be tokenized.
void require_prompt_bytes(const ServedModel& model, std::size_t bytes, const std::string& param);

// Adds the BOS that the tokenizer puts before raw prompts, unless it is there.
void add_missing_bos(std::vector<TokenId>& tokens, const Tokenizer& tokenizer);

}  // namespace tandem
