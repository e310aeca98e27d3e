#pragma once

#include <optional>
#include <vector>

#include "grammar/ebnf/rule_set.h"
#include "grammar/schema/schema.h"

namespace tandem::grammar {

// An object's members, each as its key and value.
struct Members {
  Choices required;
  Choices optional;
  std::optional<Rule> other;  // for keys without a name, which follow the required ones
  CountRange count;
  Symbols separator;
  Symbols closing;
  Symbols closing_if_empty;
};

struct MemberOrder {
  Rule rule;      // for all behind the object's opening
  bool is_exact;  // else it may admit too few or too many members, or one twice
};

// Lets optional members come in any order, and with `any_order` the required ones too.
//
// A grammar remembers which it has seen by a rule for each subset. Where that would take over
// `most_subsets`, required members keep their order, and optional ones may come twice.
MemberOrder order_members(const Members& members, bool any_order, int most_subsets, RuleSet& rules);

}  // namespace tandem::grammar
