#include "grammar/automata/pattern.h"

#include <limits>

#include "grammar/automata/nfa.h"
#include "text/utf8.h"

namespace tandem::grammar {
namespace {

constexpr int kNoLimit = std::numeric_limits<int>::max();

}  // namespace

Pattern::Pattern(const Regex& regex, const DfaLimits& limits) {
  constexpr int kSmallCount = 16;
  const auto with_counts_up_to = [&](int largest) {
    return try_to_build(limits, [&](const DfaLimits& own) {
      return Nfa(regex, own.budget, largest).determinized(own);
    });
  };
  automaton_ = with_counts_up_to(kNoLimit);
  if (automaton_ && is_regular(regex)) return;
  if (!automaton_) automaton_ = with_counts_up_to(kSmallCount);
  matcher_.emplace(regex);
}

bool Pattern::matches(std::string_view text, Budget& budget) const {
  budget.spend(1 + text.size() / 4);
  if (automaton_ && !automaton_->matches(text)) return false;
  return !matcher_ || matcher_->finds(text, budget);
}

std::size_t Pattern::bytes() const {
  std::size_t bytes = 0;
  if (!automaton_) return bytes;
  for (const Dfa::State& state : automaton_->states)
    bytes += sizeof(state) + state.edges.capacity() * sizeof(Dfa::Edge);
  return bytes;
}

Regex anchored(Regex regex) {
  Regex group{.kind = Regex::kGroup, .spelling = "(?:"};
  group.parts.push_back(std::move(regex));
  Regex whole;
  whole.parts.push_back({Regex::kStart});
  whole.parts.push_back(std::move(group));
  whole.parts.push_back({Regex::kEnd});
  return whole;
}

Dfa automaton_of(std::string_view pattern, Budget& budget) {
  return Nfa(anchored(parse_regex(pattern, budget)), budget).determinized({kNoLimit, budget});
}

Dfa text_without(std::span<const std::string> parts, Budget& budget) {
  if (parts.empty()) return any_text();
  Regex any_part{Regex::kChoice};
  for (std::string_view rest : parts) {
    for (Regex& sequence = any_part.parts.emplace_back(); !rest.empty();) {
      const Utf8Character next = first_character(rest);
      rest.remove_prefix(next.size);
      sequence.parts.push_back({.kind = Regex::kChars, .chars = CharSet::one(next.code)});
    }
  }
  const DfaLimits limits{kNoLimit, budget};
  return difference(any_text(), Nfa(any_part, budget).determinized(limits), limits);
}

std::optional<Dfa> try_to_build(const DfaLimits& limits,
                                const std::function<Dfa(const DfaLimits&)>& build) {
  constexpr int kStepsPerState = 1000;
  Budget share(std::int64_t{limits.states} * kStepsPerState, limits.budget);
  try {
    return build({limits.states, share});
  } catch (const TooLarge&) {
    limits.budget.spend(0);  // throws again if it was the whole job's
    return std::nullopt;
  }
}

}  // namespace tandem::grammar
