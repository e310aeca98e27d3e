#pragma once

#include <span>

#include "grammar/ebnf/dfa_rules.h"
#include "grammar/source.h"

namespace tandem::grammar {

// For the calls as their format writes them, given a rule for each tool's arguments.
Rule write_calls(const AllowedCalls& calls, std::span<const Rule> arguments, RuleSet& rules,
                 DfaRules& automata);

}  // namespace tandem::grammar
