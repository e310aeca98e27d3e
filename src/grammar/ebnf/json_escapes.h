#pragma once

#include "grammar/ebnf/rule_set.h"

namespace tandem::grammar {

// Every way in which a JSON string can spell one character of the set.
Choices json_spellings(const CharSet& set, RuleSet& rules);

}  // namespace tandem::grammar
