#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/syntax/syntax.h"

namespace tandem {

struct Translation {
  std::vector<std::string> words;                // with Tandem's own flags only
  std::vector<std::string> notes;                // on flags that have no effect, or another one
  std::map<std::string, std::string> spellings;  // as given, by the flags that they became
  bool word_follows_key = false;  // a positional comes straight after the value of --api-key
};

// Rewrites the flags of vLLM and llama.cpp among a command and its arguments. Throws an Error, with
// a suggestion, for a command or a flag that is unknown.
Translation translate_arguments(const std::vector<std::string>& words,
                                const std::vector<CommandSyntax>& commands);

}  // namespace tandem
