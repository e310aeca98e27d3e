#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>

#include "grammar/schema/branches.h"

namespace tandem::grammar {

// An automaton for all that a branch allows of one type. If it is not exact, it matches more.
struct ScalarSet {
  Dfa dfa;
  bool is_exact = true;
};

// Makes each such automaton once, for the schemas of one grammar. Results last as long as it does.
class ScalarSets {
 public:
  explicit ScalarSets(const DfaLimits& limits) : limits_(limits) {}

  // Their characters, unescaped. None holds `banned`, unless that is empty.
  const ScalarSet& strings(const Branch& branch, const std::string& banned = "");
  // Their spellings.
  const ScalarSet& numbers(const Branch& branch);

 private:
  struct StringDemands {
    int least = 0;
    std::optional<int> most;
    std::vector<const Pattern*> patterns;
    std::set<std::string_view> formats;
    std::vector<std::string> others;  // that it must not be
    std::string banned;

    auto operator<=>(const StringDemands&) const = default;
  };
  struct NumberDemands {
    bool is_integer = false;
    // A minimum, or else a maximum; whether it is exclusive; its value.
    std::set<std::tuple<bool, bool, Decimal>> bounds;
    std::set<Decimal> factors;

    auto operator<=>(const NumberDemands&) const = default;
  };

  ScalarSet make(const StringDemands& demands);
  ScalarSet make(const NumberDemands& demands);
  // Leaves the set as it is, but no longer exact, if the result would be too large.
  bool narrow(ScalarSet& set, const std::function<Dfa(const DfaLimits&)>& build);

  const DfaLimits& limits_;
  std::map<StringDemands, ScalarSet> strings_;
  std::map<NumberDemands, ScalarSet> numbers_;
  std::map<std::string_view, std::optional<Dfa>> formats_;
};

}  // namespace tandem::grammar
