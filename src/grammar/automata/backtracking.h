#pragma once

// What PCRE2 does for regular expressions that no automaton follows.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "grammar/automata/regex.h"

namespace tandem::grammar {

class BacktrackingMatcher {
 public:
  // Throws an Error.
  explicit BacktrackingMatcher(const Regex& regex);

  // Whether some part of the text matches. Throws TooLarge if that takes too long to tell.
  bool finds(std::string_view text, Budget& budget) const;

 private:
  std::shared_ptr<void> code_;
};

// By what stands in the braces of \p{...}.
std::optional<CharSet> characters_with_property(std::string_view name, Budget& budget);

}  // namespace tandem::grammar
