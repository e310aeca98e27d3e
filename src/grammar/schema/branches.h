#pragma once

#include <vector>

#include "grammar/schema/schema.h"

namespace tandem::grammar {

// One way to be valid: by the own keywords of all parts, and under none of the excluded schemas.
struct Branch {
  Schemas parts;
  Schemas excluded;
  bool is_whole = true;  // else a choice was left out, and it admits more than it should

  // Those that its parts allow, less those that an excluded schema takes altogether.
  unsigned types() const;
  // The same, but where no part names a type, `properties` or `items` tell which is meant.
  unsigned meant_types() const;
};

// The normal form of schemas that all have to hold: `allOf` and references are merged, and `anyOf`,
// `oneOf` and `if` multiplied out. Each valid value fits one of the branches.
std::vector<Branch> branches_of(const Schemas& schemas, Budget& budget);

// The same schemas, spelled so that equal demands are more often equal lists.
Schemas simplified(Schemas schemas);

// Whether the schema consists of just one keyword.
inline bool is_single_keyword(const Schema& schema) {
  return schema.own_keywords == 1 && schema.all_of.empty();
}

}  // namespace tandem::grammar
