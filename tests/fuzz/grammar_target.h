#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <random>

#include "fuzz/target.h"
#include "grammar/compile.h"
#include "grammar/constraint.h"
#include "text/tokenizer.h"

namespace tandem {

// Compiles the format, and gives an output that its grammar admits, if it soon finds one. XGrammar
// must take what Tandem writes, and no output may get stuck.
inline std::optional<std::string> random_output(AnswerFormat::Kind kind, const Json& value,
                                                std::size_t seed) {
  constexpr int kMostLooks = 100;
  constexpr std::size_t kMostGrammarBytes = 20'000;
  constexpr int kMostTokens = 40;
  static const LazyTokenizer kTokenizer{Checkpoint(TANDEM_FIXTURES "/models/llama")};
  const Tokenizer& tokenizer = kTokenizer.get();
  const auto compiled = compile_grammar({AnswerFormat{kind, std::make_shared<const Json>(value)}},
                                        [looks = 0]() mutable { return ++looks > kMostLooks; });
  if (!compiled || compiled->ebnf.size() > kMostGrammarBytes) return std::nullopt;
  compiled->checks.fault_in_answer(R"({"a": [1, "ab", {}], "b": "aab"})");

  const TokenId stop = tokenizer.eos_id().value();
  Grammars grammars(kTokenizer, tokenizer.vocab_size());
  std::unique_ptr<Constraint> constraint;
  try {
    constraint = grammars.constrain({compiled->ebnf}, {&stop, 1});
  } catch (const Error&) {
    require(false);
  }
  std::minstd_rand random(seed);
  std::string text;
  for (int count = 0; count < kMostTokens; ++count) {
    const TokenMask mask = constraint->allowed().value();
    if (mask.allows(stop)) return text;
    auto token = static_cast<TokenId>(random() % tokenizer.vocab_size());
    while (!mask.allows(token)) token = (token + 1) % tokenizer.vocab_size();
    constraint->accept(token);
    text += tokenizer.token_bytes(token);
  }
  return std::nullopt;
}

}  // namespace tandem
