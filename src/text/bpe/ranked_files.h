#pragma once

// Vocabularies in tiktoken's manner: byte strings by rank, and no list of merges.

#include <string>
#include <string_view>

#include "base/json.h"
#include "text/bpe/definition.h"

namespace tandem::bpe {

// Mistral's tekken.json.
Definition read_tekken(const std::string& text);

// A tiktoken.model file. `config` is the tokenizer_config.json beside it, which tells the split
// pattern by its class, and names the special tokens.
Definition read_tiktoken(std::string_view text, const Json& config);

}  // namespace tandem::bpe
