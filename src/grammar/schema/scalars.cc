#include "grammar/schema/scalars.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "grammar/schema/formats.h"
#include "grammar/schema/numbers.h"

namespace tandem::grammar {
namespace {

// A client that reads doubles would round 0.99999999999999999 up to an exclusive maximum of 1.
Bound safe_for_doubles(const Bound& bound, bool is_lower) {
  if (!bound.exclusive || bound.value.digits.empty()) return bound;
  const std::string text = fmt::format("{}0.{}e{}", bound.value.negative ? "-" : "",
                                       bound.value.digits, bound.value.point);
  const double next =
      std::nextafter(std::strtod(text.c_str(), nullptr), is_lower ? HUGE_VAL : -HUGE_VAL);
  return std::isfinite(next) ? Bound{Decimal::of(next)} : bound;
}

}  // namespace

const ScalarSet& ScalarSets::strings(const Branch& branch, const std::string& banned) {
  StringDemands demands{.banned = banned};
  CountRange length;
  for (const Schema* part : branch.parts) {
    length.narrow(part->length);
    if (part->pattern != nullptr) demands.patterns.push_back(part->pattern);
    if (!part->format.empty()) demands.formats.insert(part->format);
  }
  for (const Schema* other : branch.excluded) {
    if (!is_single_keyword(*other) || !other->values) continue;
    for (const Json* value : *other->values) {
      if (value->is_string()) limits_.budget.spend(8 + demands.others.emplace_back(*value).size());
    }
  }
  std::tie(demands.least, demands.most) = std::pair(length.least, length.most);
  const auto known = strings_.find(demands);
  return known != strings_.end() ? known->second : strings_[demands] = make(demands);
}

const ScalarSet& ScalarSets::numbers(const Branch& branch) {
  NumberDemands demands{.is_integer = (branch.types() & kFractionType) == 0};
  for (const Schema* part : branch.parts) {
    for (const bool is_lower : {true, false}) {
      for (const Bound& given : is_lower ? part->minimums : part->maximums) {
        const Bound bound = demands.is_integer ? given : safe_for_doubles(given, is_lower);
        demands.bounds.emplace(is_lower, bound.exclusive, bound.value);
      }
    }
    if (part->multiple_of) demands.factors.insert(*part->multiple_of);
  }
  const auto known = numbers_.find(demands);
  return known != numbers_.end() ? known->second : numbers_[demands] = make(demands);
}

bool ScalarSets::narrow(ScalarSet& set, const std::function<Dfa(const DfaLimits&)>& build) {
  std::optional<Dfa> narrower = try_to_build(limits_, build);
  if (narrower) set.dfa = std::move(*narrower);
  set.is_exact &= narrower.has_value();
  return narrower.has_value();
}

ScalarSet ScalarSets::make(const StringDemands& demands) {
  ScalarSet set{
      text_without(std::span(&demands.banned, demands.banned.empty() ? 0 : 1), limits_.budget)};
  for (const Pattern* pattern : demands.patterns) {
    set.is_exact &= pattern->is_exact();
    if (const std::optional<Dfa>& matches = pattern->automaton())
      narrow(set, [&](const DfaLimits& own) { return intersection(set.dfa, *matches, own); });
  }
  if (!demands.others.empty())
    narrow(set, [&](const DfaLimits& own) {
      return difference(set.dfa, one_of(demands.others, own), own);
    });
  for (const std::string_view name : demands.formats) {
    const auto [format, is_new] = formats_.try_emplace(name);
    const std::optional<std::string> pattern = is_new ? pattern_of_format(name) : std::nullopt;
    if (pattern) format->second = automaton_of(*pattern, limits_.budget);
    if (const std::optional<Dfa>& matches = format->second) {
      // Nothing checks a format later, so the grammar always has it, unless a pattern rules it out.
      const DfaLimits roomy{limits_.states + static_cast<int>(matches->states.size()),
                            limits_.budget};
      auto both = try_to_build(
          roomy, [&](const DfaLimits& own) { return intersection(set.dfa, *matches, own); });
      if (!both) set = {*matches, false};
      if (both && !both->empty()) set.dfa = std::move(*both);
    }
  }
  const auto count_up_to = [&](std::optional<int> most) {
    if (demands.least == 0 && !most) return true;
    return narrow(
        set, [&](const DfaLimits& own) { return with_length(set.dfa, demands.least, most, own); });
  };
  if (!count_up_to(demands.most) && demands.most) count_up_to(std::nullopt);
  return set;
}

ScalarSet ScalarSets::make(const NumberDemands& demands) {
  NumberSyntax syntax = demands.bounds.empty() ? NumberSyntax::kAny : NumberSyntax::kScientific;
  if (!demands.factors.empty()) syntax = NumberSyntax::kPlain;
  ScalarSet set{
      number_spellings(demands.is_integer ? NumberSyntax::kInteger : syntax, limits_.budget)};
  for (const auto& each : demands.bounds) {
    const Bound bound{std::get<Decimal>(each), std::get<1>(each)};
    narrow(set, [&](const DfaLimits& own) {
      return intersection(set.dfa, numbers_within(bound, std::get<0>(each), own), own);
    });
  }
  for (const Decimal& factor : demands.factors)
    narrow(set, [&](const DfaLimits& own) {
      return intersection(set.dfa, multiples_of(factor, own), own);
    });
  return set;
}

}  // namespace tandem::grammar
