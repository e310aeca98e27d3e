#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "grammar/automata/char_set.h"
#include "grammar/budget.h"

namespace tandem::grammar {

// A rule whose shortest match has more bytes than this counts as having none. A model that went
// into it would spend its whole reply there.
inline constexpr std::size_t kMostForcedBytes = 32 << 10;

struct Rule {
  int index;

  auto operator<=>(const Rule&) const = default;
};

// A rule, a text or one character of a set.
class Symbol {
 public:
  // NOLINTBEGIN(google-explicit-constructor): productions are written as lists of these.
  Symbol(Rule rule) : rule_(rule.index) {}
  Symbol(std::string_view text);
  Symbol(const std::string& text) : Symbol(std::string_view(text)) {}
  Symbol(const char* text) : Symbol(std::string_view(text)) {}
  Symbol(const CharSet& set);
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class RuleSet;

  int rule_ = -1;
  std::size_t least_bytes_ = 0;
  std::string spelling_;
};

using Symbols = std::vector<Symbol>;
using Choices = std::vector<Symbols>;

// A context-free grammar in the making. Its functions throw TooLarge.
class RuleSet {
 public:
  explicit RuleSet(Budget& budget) : budget_(budget) {}

  // Equal choices give the same rule. With none, it matches nothing.
  Rule add(Choices choices);
  // For rules that are needed before their choices are known.
  Rule declare();
  void define(Rule rule, Choices choices);
  Rule repeat(const Symbol& symbol, int least, std::optional<int> most);
  // Tells XGrammar that the text behind the rule always starts with a match of `next`.
  void promise_next(Rule rule, Rule next) { rules_[rule.index].next = next.index; }

  // In XGrammar's EBNF, without the choices that lead to no match: a model could not get out of
  // them. Gives nothing if that leaves none.
  std::optional<std::string> print(Rule root) const;
  // For each rule, by index.
  std::vector<bool> have_matches() const;

  Budget& budget() const { return budget_; }

 private:
  struct Definition {
    Choices choices;
    int next = -1;
  };

  static void spell(const Symbols& symbols, std::string& text);

  Budget& budget_;
  std::vector<Definition> rules_;
  std::unordered_map<std::string, int> known_;
};

}  // namespace tandem::grammar
