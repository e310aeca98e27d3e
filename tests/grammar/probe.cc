// Lets Python judge grammars without a model. Usage: grammar_probe CHECKPOINT
//
// Each line of the input is a JSON object with `schema`, `arguments` (a strict tool's schema),
// `regex` or `gbnf`, and perhaps `texts` to try and a number of random `walks`. Each gets a line in
// return.

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>
#include <random>

#include "base/clock.h"
#include "base/field_error.h"
#include "grammar/compile.h"
#include "grammar/constraint.h"
#include "text/tokenizer.h"

namespace tandem {
namespace {

class Probe {
 public:
  explicit Probe(const char* checkpoint) : shared_(Checkpoint(checkpoint)) {
    for (const char* text : {"\"", "]", "}", ",", "@", ":", "\\"})
      closers_.push_back(encode(text).back());
  }

  Json answer(const Json& question) {
    const double start = thread_seconds();
    const CompiledGrammar compiled = compile_grammar(source_of(question)).value();
    const double written = thread_seconds();
    const Rules rules{compiled.ebnf};
    follow(rules);
    Json result = {{"exact", compiled.checks.empty()},
                   {"bytes", compiled.ebnf.size()},
                   {"seconds", {written - start, thread_seconds() - written}},
                   {"texts", Json::array()},
                   {"walks", Json::array()}};
    const auto passes = [&](const std::string& text) {
      return !compiled.checks.fault_in_answer(text) && !compiled.checks.fault_in_call("", text);
    };
    for (const Json& text : question.value("texts", Json::array())) {
      const bool admitted = admits(*follow(rules), text);
      result["texts"].push_back({{"admitted", admitted}, {"passed", admitted && passes(text)}});
    }
    std::mt19937 random(question.value("seed", 0));
    for (int left = question.value("walks", 0); left > 0; --left) {
      if (const auto text = walk(*follow(rules), random))
        result["walks"].push_back({{"text", *text}, {"passed", passes(*text)}});
    }
    return result;
  }

 private:
  GrammarSource source_of(const Json& question) const {
    const auto value = [&](const char* key) { return std::make_shared<const Json>(question[key]); };
    if (question.contains("arguments"))
      return {.calls = AllowedCalls{
                  {{"", value("arguments"), true, "arguments"}}, &bare_arguments_, false}};
    if (question.contains("regex"))
      return {AnswerFormat{AnswerFormat::kRegex, value("regex"), "regex"}};
    if (question.contains("gbnf"))
      return {AnswerFormat{AnswerFormat::kGbnf, value("gbnf"), "gbnf"}};
    return {AnswerFormat{AnswerFormat::kJsonSchema, value("schema"), "schema"}};
  }

  std::unique_ptr<Constraint> follow(const Rules& rules) {
    return grammars_.constrain(rules, {&stop_, 1});
  }

  std::vector<TokenId> encode(const std::string& text) const {
    return tokenizer_.encode_filtered(
        text, [](const AddedToken&, std::size_t, std::size_t) { return false; });
  }

  bool admits(Constraint& constraint, const std::string& text) const {
    for (const TokenId token : encode(text)) {
      if (!constraint.allowed().value().allows(token)) return false;
      constraint.accept(token);
    }
    return constraint.allowed().value().allows(stop_);
  }

  // Nothing if it does not come to an end. It leans towards tokens that close something.
  std::optional<std::string> walk(Constraint& constraint, std::mt19937& random) const {
    constexpr int kMostTokens = 400;
    std::string text;
    for (int count = 0; count < kMostTokens; ++count) {
      const TokenMask mask = constraint.allowed().value();  // no output may get stuck
      const auto is_allowed = [&](TokenId token) { return token != stop_ && mask.allows(token); };
      std::vector<TokenId> choices;
      if (random() % 3 == 0)
        std::ranges::copy_if(closers_, std::back_inserter(choices), is_allowed);
      for (TokenId token = choices.empty() ? tokenizer_.vocab_size() : 0; token-- > 0;) {
        if (is_allowed(token)) choices.push_back(token);
      }
      if (mask.allows(stop_) && (choices.empty() || random() % 4 == 0)) return text;
      const TokenId token = choices[random() % choices.size()];
      constraint.accept(token);
      text += tokenizer_.token_bytes(token);
    }
    return std::nullopt;
  }

  LazyTokenizer shared_;
  const Tokenizer& tokenizer_ = shared_.get();
  Grammars grammars_{shared_, tokenizer_.vocab_size()};
  TokenId stop_ = tokenizer_.eos_id().value();
  std::vector<TokenId> closers_;
  CallFormat bare_arguments_;
};

}  // namespace
}  // namespace tandem

int main(int count, char** arguments) try {
  if (count != 2) return 2;
  tandem::Probe probe(arguments[1]);
  for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
    try {
      std::cout << probe.answer(tandem::Json::parse(line));
    } catch (const tandem::FieldError& error) {
      std::cout << tandem::Json{{"error", error.what()}}.dump(
          -1, ' ', false, tandem::Json::error_handler_t::replace);
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
