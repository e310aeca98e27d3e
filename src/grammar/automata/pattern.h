#pragma once

#include <optional>
#include <string_view>

#include "grammar/automata/backtracking.h"
#include "grammar/automata/dfa.h"
#include "grammar/automata/regex.h"

namespace tandem::grammar {

// The texts of which some part matches a regular expression: as an automaton as far as one can
// follow it, and as a test.
class Pattern {
 public:
  // Throws an Error if no test can be made.
  Pattern(const Regex& regex, const DfaLimits& limits);

  // It matches all that the pattern does, and just that if it is exact.
  const std::optional<Dfa>& automaton() const { return automaton_; }
  bool is_exact() const { return !matcher_; }
  // Throws TooLarge.
  bool matches(std::string_view text, Budget& budget) const;

  std::size_t bytes() const;

 private:
  std::optional<Dfa> automaton_;
  std::optional<BacktrackingMatcher> matcher_;
};

// The same between ^ and $.
Regex anchored(Regex regex);
// The whole matches of a pattern that is Tandem's own.
Dfa automaton_of(std::string_view pattern, Budget& budget);
// The texts that hold none of these.
Dfa text_without(std::span<const std::string> parts, Budget& budget);

// Gives nothing if `build(limits)` outgrows them, or takes more than one automaton's share of the
// budget.
std::optional<Dfa> try_to_build(const DfaLimits& limits,
                                const std::function<Dfa(const DfaLimits&)>& build);

}  // namespace tandem::grammar
