#pragma once

#include <xgrammar/compiler.h>

#include "grammar/constraint.h"
#include "text/tokenizer.h"

namespace tandem {

// The tokens that are no UTF-8 by themselves, which are the only ones that can go on with a
// character.
std::vector<TokenId> find_fragments(const Tokenizer& tokenizer, int vocab_size);

// `grammar` is null if the rules have none.
std::unique_ptr<Constraint> follow_rules(const Rules& rules,
                                         const xgrammar::CompiledGrammar* grammar,
                                         std::span<const TokenId> fragments,
                                         const Tokenizer& tokenizer, int vocab_size,
                                         std::span<const TokenId> stop_tokens);

}  // namespace tandem
