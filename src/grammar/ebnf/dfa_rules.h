#pragma once

#include <map>
#include <string>
#include <utility>

#include "grammar/automata/dfa.h"
#include "grammar/ebnf/rule_set.h"

namespace tandem::grammar {

// Where an automaton's text stands.
struct Setting {
  bool is_json_string = false;  // its characters are escaped as JSON does
  std::string ending;           // follows it, as part of the rule
  bool ends_output = false;
};

// Writes automata as rules, one for each state, in the form that XGrammar masks fastest.
//
// XGrammar works out a mask once for each place in a rule, which takes tens of milliseconds where
// most tokens fit. Counting characters would lead to a new place with every token. So states that
// look alike for the length of an ordinary token take their next character through a shared rule.
class DfaRules {
 public:
  explicit DfaRules(RuleSet& rules) : rules_(rules) {}

  Rule write(const Dfa& dfa, const Setting& setting);

 private:
  class Writer;

  const Choices& spellings(const CharSet& set, bool is_json);
  Rule shared_step(const CharSet& set, bool is_json, Rule next);

  RuleSet& rules_;
  std::map<std::pair<CharSet, bool>, Choices> spellings_;
  std::map<std::pair<const Choices*, Rule>, Rule> steps_;
};

}  // namespace tandem::grammar
