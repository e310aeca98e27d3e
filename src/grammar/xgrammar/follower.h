#pragma once

#include <xgrammar/compiler.h>

#include "grammar/constraint.h"
#include "text/tokenizer.h"

namespace tandem {

// `grammar` is null if the rules have none.
std::unique_ptr<Constraint> follow_rules(const Rules& rules,
                                         const xgrammar::CompiledGrammar* grammar,
                                         const Tokenizer& tokenizer, int vocab_size,
                                         std::span<const TokenId> stop_tokens);

}  // namespace tandem
