#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "grammar/automata/char_set.h"
#include "grammar/budget.h"

namespace tandem::grammar {

// The syntax tree of a regular expression.
struct Regex {
  enum Kind {
    kChars,
    kSequence,
    kChoice,
    kGroup,
    kRepeat,
    kStart,
    kEnd,
    // No automaton follows these.
    kAssertion,  // such as a look-around or \b
    kBackReference
  };

  Kind kind = kSequence;
  CharSet chars;
  std::vector<Regex> parts;
  int least = 0;
  std::optional<int> most;
  // As PCRE2 spells it: a group's opening, what follows a repeat's counts, or all of a leaf.
  std::string spelling;
};

// Reads ECMA-262's syntax, as JSON Schema asks, and what Python and Rust add to it where that
// would otherwise be an error. Throws an Error.
Regex parse_regex(std::string_view pattern, Budget& budget, bool dot_matches_all = false);

// Whether its automaton matches just what it does. If not, the automaton matches more.
bool is_regular(const Regex& regex);

}  // namespace tandem::grammar
