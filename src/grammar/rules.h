#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/reply/reasoning.h"

namespace tandem {

struct GrammarSource {
  enum Kind { kJsonSchema, kRegex, kStructuralTag };  // the last is XGrammar's way to mix them

  Kind kind = kJsonSchema;
  std::string text;

  bool operator==(const GrammarSource&) const = default;
};

// What an output has to keep to. Plain data: the state under them follows from the output so far.
struct Rules {
  std::vector<GrammarSource> grammars;  // behind its reasoning, it matches one of these
  Thinking thinking = Thinking::kNever;
  std::optional<int> thinking_budget;  // in tokens

  bool active() const {
    return !grammars.empty() || (thinking != Thinking::kNever && thinking_budget);
  }
};

}  // namespace tandem
