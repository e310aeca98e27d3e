#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace tandem {

// Fill in the middle (FIM): a prompt that asks for the text between a prefix and a suffix.
struct Infill {
  std::string_view before_prefix;
  std::string_view before_suffix;
  std::string_view before_middle;
  // Models end the middle with these, although their checkpoints do not list them as EOS.
  std::vector<TokenId> stop_tokens;

  std::string prompt(std::string_view prefix, std::string_view suffix) const;
};

// Nothing if the tokenizer lacks the tokens.
std::optional<Infill> find_infill(const Tokenizer& tokenizer);

}  // namespace tandem
