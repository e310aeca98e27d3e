#pragma once

#include <optional>
#include <string>

#include "text/tokenizer.h"

namespace tandem::chat {

// Mistral's checkpoints may have no template, since the version of their tekken.json tells
// mistral-common how to write a conversation. This gives one that writes the same, if the tokenizer
// came from such a file and Tandem knows its version.
std::optional<std::string> tekken_template(const Tokenizer& tokenizer);

}  // namespace tandem::chat
