#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "grammar/automata/char_set.h"
#include "grammar/budget.h"

namespace tandem::grammar {

// A deterministic automaton over code points, which starts in its first state. The functions here
// return minimal ones, so one without states matches nothing.
struct Dfa {
  struct Edge {
    char32_t first;
    char32_t last;
    int target;

    auto operator<=>(const Edge&) const = default;
  };
  struct State {
    std::vector<Edge> edges;  // in order
    bool accepting = false;

    // Takes ranges in order.
    void add(char32_t first, char32_t last, int target);
  };

  std::vector<State> states;

  bool empty() const { return states.empty(); }
  // `text` is UTF-8.
  bool matches(std::string_view text) const;
};

// What building one automaton may take. Beyond it, the functions here throw TooLarge.
struct DfaLimits {
  int states;
  Budget& budget;
};

// Drops the states from which nothing matches, and numbers the others breadth first.
Dfa trimmed(const Dfa& dfa);
Dfa minimized(const Dfa& dfa, Budget& budget);
// A class for each state: the same for those that no text of up to `depth` characters tells apart.
std::vector<int> equivalence_classes(const Dfa& dfa, int depth, Budget& budget);

// Builds an automaton whose states stand for keys. `expand(key, state, number_of)` fills in a
// state.
template <typename Key>
Dfa explore(Key start, const DfaLimits& limits, const auto& expand) {
  constexpr int kStateSteps = 32;
  constexpr int kEdgeSteps = 4;
  std::map<Key, int> numbers;
  std::vector<const Key*> keys;
  const auto number_of = [&](Key key) {
    const auto [entry, is_new] = numbers.try_emplace(std::move(key), static_cast<int>(keys.size()));
    if (is_new) keys.push_back(&entry->first);
    return entry->second;
  };
  number_of(std::move(start));
  Dfa dfa;
  while (dfa.states.size() < keys.size()) {
    if (std::ssize(keys) > limits.states) throw TooLarge();
    const Key& key = *keys[dfa.states.size()];
    Dfa::State& state = dfa.states.emplace_back();
    expand(key, state, number_of);
    limits.budget.spend(kStateSteps + kEdgeSteps * state.edges.size());
  }
  return dfa;
}

Dfa any_text();
Dfa one_of(std::span<const std::string> texts, const DfaLimits& limits);
Dfa intersection(const Dfa& a, const Dfa& b, const DfaLimits& limits);
Dfa difference(const Dfa& a, const Dfa& b, const DfaLimits& limits);
// Those of its texts that have so many characters.
Dfa with_length(const Dfa& dfa, int least, std::optional<int> most, const DfaLimits& limits);

}  // namespace tandem::grammar
