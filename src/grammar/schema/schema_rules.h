#pragma once

#include <map>
#include <tuple>

#include "grammar/ebnf/dfa_rules.h"
#include "grammar/schema/scalars.h"
#include "text/reply/call_format.h"

namespace tandem::grammar {

// How much a grammar spells out. What lies beyond it is left to a check of the finished reply.
struct Detail {
  int states;   // of one automaton, and positions of one array
  int subsets;  // of one object's members
};

enum class Layout {
  kAnswer,        // on one line, with ", " and ": ", and required properties in the schema's order
  kArguments,     // an object, in any order, with at most one blank between its parts
  kXmlArguments,  // the same, but the outermost members are tags, such as Qwen's <parameter>
  kDelimitedArguments,  // in any order, with bare keys, delimited strings and no blanks
};

struct SchemaRule {
  Rule rule;      // admits every valid value, in at least one spelling
  bool is_exact;  // and no other
};

// Writes JSON schemas as rules of one grammar. The schemas and the format must outlive it.
class SchemaRules {
 public:
  SchemaRules(RuleSet& rules, DfaRules& automata, Detail detail, const CallFormat& format);

  SchemaRule write(const Schema& schema, Layout layout);

 private:
  class Writer;

  RuleSet& rules_;
  DfaRules& automata_;
  Detail detail_;
  const CallFormat& format_;  // for its tags or its delimiter
  DfaLimits limits_;
  ScalarSets scalars_;
  std::map<const ScalarSet*, Rule> scalar_rules_;
};

}  // namespace tandem::grammar
