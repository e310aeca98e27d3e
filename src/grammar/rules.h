#pragma once

#include <optional>
#include <string>

#include "text/reply/reasoning.h"

namespace tandem {

// What an output has to keep to. Plain data: the state under them follows from the output so far.
struct Rules {
  std::string grammar;  // from compile_grammar(), for what is behind its reasoning; or empty
  Thinking thinking = Thinking::kNever;
  std::optional<int> thinking_budget;  // in tokens
  ReasoningTags reasoning_tags;

  bool active() const {
    return !grammar.empty() || (thinking != Thinking::kNever && thinking_budget);
  }
};

}  // namespace tandem
