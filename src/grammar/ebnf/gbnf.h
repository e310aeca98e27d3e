#pragma once

#include <string_view>

#include "grammar/ebnf/rule_set.h"

namespace tandem::grammar {

// Adds a grammar in llama.cpp's notation, and returns its `root`. Throws an Error.
Rule read_gbnf(std::string_view text, RuleSet& rules);

}  // namespace tandem::grammar
