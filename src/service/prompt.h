#pragma once

// From a request's text to its prompt. Both throw a FieldError that is meant for the client.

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

}  // namespace tandem
