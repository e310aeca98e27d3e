#pragma once

#include <limits>
#include <vector>

#include "grammar/automata/dfa.h"
#include "grammar/automata/regex.h"

namespace tandem::grammar {

// Thompson's automaton for the texts of which some part matches a regular expression. Where that
// is not regular, it matches more.
class Nfa {
 public:
  // A count above `largest_count` is taken for no limit. Throws TooLarge.
  Nfa(const Regex& regex, Budget& budget, int largest_count = std::numeric_limits<int>::max());

  Dfa determinized(const DfaLimits& limits) const;
  // Without the subsets, which can be exponentially many. The result's edges may overlap, so it is
  // good only for writing rules.
  Dfa without_empty_edges(const DfaLimits& limits) const;

 private:
  struct Node {
    enum Kind { kFound, kChars, kFork, kAtStart, kAtEnd };

    Kind kind;
    int next = 0;
    int other = 0;  // a fork's second way, or the index of the characters
  };
  using Nodes = std::vector<int>;
  class Builder;
  class Closures;

  std::vector<Node> nodes_;
  std::vector<CharSet> sets_;
  int start_ = 0;
};

}  // namespace tandem::grammar
