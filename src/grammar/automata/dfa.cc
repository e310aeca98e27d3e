#include "grammar/automata/dfa.h"

#include <algorithm>

#include "text/utf8.h"

namespace tandem::grammar {

void Dfa::State::add(char32_t first, char32_t last, int target) {
  if (edges.empty() || edges.back().target != target || edges.back().last + 1 != first)
    return edges.push_back({first, last, target});
  edges.back().last = last;
}

bool Dfa::matches(std::string_view text) const {
  if (empty()) return false;
  const State* state = &states.front();
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    text.remove_prefix(next.size);
    const auto edge = std::ranges::lower_bound(state->edges, next.code, {}, &Edge::last);
    if (edge == state->edges.end() || edge->first > next.code) return false;
    state = &states[edge->target];
  }
  return state->accepting;
}

Dfa any_text() {
  Dfa::State state{.accepting = true};
  for (const CharSet all = CharSet::all(); const auto [first, last] : all.ranges())
    state.add(first, last, 0);
  return {{state}};
}

Dfa one_of(std::span<const std::string> texts, const DfaLimits& limits) {
  using Rests = std::vector<std::string_view>;
  const auto expand = [&](const Rests& rests, Dfa::State& state, const auto& number_of) {
    limits.budget.spend(4 * rests.size());
    std::map<char32_t, Rests> by_first;
    for (const std::string_view rest : rests) {
      state.accepting |= rest.empty();
      if (rest.empty()) continue;
      const Utf8Character first = first_character(rest);
      by_first[first.code].push_back(rest.substr(first.size));
    }
    for (auto& [code, after] : by_first) state.add(code, code, number_of(std::move(after)));
  };
  return minimized(explore(Rests(texts.begin(), texts.end()), limits, expand), limits.budget);
}

namespace {

// The texts of `a` that `b` matches, or those that it does not.
Dfa product(const Dfa& a, const Dfa& b, bool in_b, const DfaLimits& limits) {
  constexpr int kDead = -1;
  using Pair = std::pair<int, int>;
  if (a.empty()) return {};
  const Dfa::State dead;
  const auto expand = [&](Pair key, Dfa::State& state, const auto& number_of) {
    const Dfa::State& other = key.second == kDead ? dead : b.states[key.second];
    limits.budget.spend(a.states[key.first].edges.size() + other.edges.size());
    state.accepting = a.states[key.first].accepting && other.accepting == in_b;
    auto edge = other.edges.begin();
    for (auto [first, last, target] : a.states[key.first].edges) {
      while (first <= last) {
        while (edge != other.edges.end() && edge->last < first) ++edge;
        const bool is_left = edge != other.edges.end();
        const bool inside = is_left && edge->first <= first;
        const char32_t end =
            is_left ? std::min<char32_t>(last, inside ? edge->last : edge->first - 1) : last;
        if (inside || !in_b)
          state.add(first, end, number_of({target, inside ? edge->target : kDead}));
        first = end + 1;
      }
    }
  };
  return minimized(explore(Pair{0, b.empty() ? kDead : 0}, limits, expand), limits.budget);
}

}  // namespace

Dfa intersection(const Dfa& a, const Dfa& b, const DfaLimits& limits) {
  return product(a, b, true, limits);
}

Dfa difference(const Dfa& a, const Dfa& b, const DfaLimits& limits) {
  return product(a, b, false, limits);
}

Dfa with_length(const Dfa& dfa, int least, std::optional<int> most, const DfaLimits& limits) {
  using Place = std::pair<int, int>;  // a state, and the characters so far
  if (dfa.empty() || least > most.value_or(least)) return {};
  const auto expand = [&](Place place, Dfa::State& state, const auto& number_of) {
    const auto [at, length] = place;
    state.accepting = dfa.states[at].accepting && length >= least;
    if (length == most) return;
    for (const auto [first, last, target] : dfa.states[at].edges)
      state.add(first, last, number_of({target, most ? length + 1 : std::min(length + 1, least)}));
  };
  return minimized(explore(Place{0, 0}, limits, expand), limits.budget);
}

}  // namespace tandem::grammar
