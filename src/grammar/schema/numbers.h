#pragma once

#include "grammar/automata/dfa.h"
#include "grammar/schema/decimal.h"

namespace tandem::grammar {

enum class NumberSyntax {
  kInteger,
  kPlain,       // without an exponent
  kScientific,  // with one only behind a single digit other than 0, and its fraction
  kAny
};

// No spelling has a minus before a zero's integer, or an exponent beyond what a double holds.
Dfa number_spellings(NumberSyntax syntax, Budget& budget);
// These tell the numbers apart among spellings that are scientific at most, and plain at most.
Dfa numbers_within(const Bound& bound, bool is_lower, const DfaLimits& limits);
Dfa multiples_of(const Decimal& factor, const DfaLimits& limits);

}  // namespace tandem::grammar
