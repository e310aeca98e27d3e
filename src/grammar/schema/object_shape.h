#pragma once

#include <string_view>
#include <vector>

#include "grammar/schema/scalars.h"

namespace tandem::grammar {

// The members that a branch allows an object, with all that its parts say merged.
struct ObjectShape {
  struct Named {
    std::string_view key;
    Schemas value;
    bool required = false;
  };
  // Keys that the same patterns match, and that are not named.
  struct Others {
    Dfa keys;
    Schemas value;
  };

  std::vector<Named> named;  // in the schema's order
  std::vector<Others> others;
  CountRange count;
  bool is_exact = true;
};

// An object that lists its properties gets no others unless a keyword asks for them, and neither
// does one that is `closed`.
ObjectShape shape_of(const Branch& branch, bool closed, ScalarSets& scalars,
                     const DfaLimits& limits);

}  // namespace tandem::grammar
