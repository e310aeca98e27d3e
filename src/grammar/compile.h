#pragma once

#include <functional>
#include <string>

#include "grammar/output_checks.h"
#include "grammar/source.h"

namespace tandem {

// All that a source asks for: an output that the grammar admits and the checks pass is valid.
struct CompiledGrammar {
  std::string ebnf;  // for Rules
  OutputChecks checks;
};

// Takes a few seconds and 200 MB at most, and gives the same under any load. Throws a FieldError
// if the source is malformed or too large, or if nothing matches it. Gives nothing once
// `should_stop`, which it asks every millisecond or so.
std::optional<CompiledGrammar> compile_grammar(const GrammarSource& source,
                                               const std::function<bool()>& should_stop = nullptr);

}  // namespace tandem
