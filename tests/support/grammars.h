#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "grammar/compile.h"

namespace tandem {

// For Rules::grammar.
inline std::string grammar_of(AnswerFormat::Kind kind, const std::string& text) {
  const auto value = std::make_shared<const Json>(
      kind == AnswerFormat::kJsonSchema ? Json::parse(text) : Json(text));
  return compile_grammar({AnswerFormat{kind, value}}).value().ebnf;
}

}  // namespace tandem
