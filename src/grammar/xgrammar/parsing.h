#pragma once

#include <xgrammar/grammar.h>

#include "grammar/rules.h"

namespace tandem {

// The rules' grammar, behind their reasoning. Throws an Error.
xgrammar::Grammar parse_grammar(const Rules& rules);

}  // namespace tandem
