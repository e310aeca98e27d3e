#pragma once

#include <optional>

#include "api/json_reader.h"
#include "grammar/rules.h"
#include "text/reply/call_format.h"

namespace tandem::openai {

// A request's `tools`, `tool_choice` and `parallel_tool_calls`.
class Tools {
 public:
  explicit Tools(const JsonField& body);

  // Null if the model is to see none.
  const Json* offered() const { return offered_ ? list_.json() : nullptr; }
  bool must_call() const { return must_call_; }
  bool parallel() const { return parallel_ && !named_; }
  bool has_strict() const;

  // Of one call or several, perhaps behind prose or left out for it.
  GrammarSource grammar(CallFormat format, bool allows_prose) const;

 private:
  JsonField list_;
  bool offered_ = false;
  bool must_call_ = false;
  bool parallel_ = true;
  std::optional<std::string> named_;
};

// Of a tool, or of a call of one.
void check_function(const JsonField& entry);

}  // namespace tandem::openai
