#include <algorithm>
#include <limits>
#include <numeric>

#include "grammar/automata/dfa.h"

namespace tandem::grammar {
namespace {

using States = std::vector<int>;

std::vector<States> predecessors_in(const Dfa& dfa) {
  std::vector<States> predecessors(dfa.states.size());
  for (int from = 0; from < std::ssize(dfa.states); ++from) {
    for (const Dfa::Edge& edge : dfa.states[from].edges) {
      States& known = predecessors[edge.target];
      if (known.empty() || known.back() != from) known.push_back(from);
    }
  }
  return predecessors;
}

// Moore's rounds, with Hopcroft's saving: the largest part of a class keeps its number, and a round
// looks only at states before one that was renumbered.
class Refinement {
 public:
  Refinement(const Dfa& dfa, Budget& budget)
      : dfa_(dfa),
        budget_(budget),
        predecessors_(predecessors_in(dfa)),
        is_touched_(dfa.states.size()) {
    for (int state = 0; state < std::ssize(dfa.states); ++state) {
      Class& own = classes_[class_of_.emplace_back(dfa.states[state].accepting ? 1 : 0)];
      own.members.push_back(state);
      ++own.size;
      touch(state);
    }
  }

  std::vector<int> run(int rounds) && {
    for (; rounds > 0 && !touched_.empty(); --rounds) {
      std::map<int, Parts> by_class;
      for (const int state : touched_)
        by_class[class_of_[state]][edges_by_class(state)].push_back(state);
      States moved;
      for (const auto& [number, parts] : by_class) split(number, parts, moved);
      for (const int state : std::exchange(touched_, {})) is_touched_[state] = false;
      for (const int state : moved) {
        for (const int before : predecessors_[state]) touch(before);
      }
    }
    return std::move(class_of_);
  }

 private:
  using Parts = std::map<std::vector<Dfa::Edge>, States>;
  struct Class {
    States members;  // and some that have left
    std::size_t size = 0;
  };

  void touch(int state) {
    if (!is_touched_[state]) touched_.push_back(state);
    is_touched_[state] = true;
  }

  std::vector<Dfa::Edge> edges_by_class(int state) {
    budget_.spend(4 + dfa_.states[state].edges.size());
    Dfa::State merged;
    for (const auto [first, last, target] : dfa_.states[state].edges)
      merged.add(first, last, class_of_[target]);
    return std::move(merged.edges);
  }

  // The members that were not touched form one more part.
  void split(int number, const Parts& parts, States& moved) {
    std::size_t untouched = classes_[number].size;
    const States* largest = &parts.begin()->second;
    for (const auto& [edges, part] : parts) {
      untouched -= part.size();
      if (part.size() > largest->size()) largest = &part;
    }
    if (untouched >= largest->size()) {
      largest = nullptr;
    } else {
      States rest = std::exchange(classes_[number].members, *largest);
      std::erase_if(rest,
                    [&](int state) { return is_touched_[state] || class_of_[state] != number; });
      move_out(number, rest, moved);
    }
    for (const auto& [edges, part] : parts) {
      if (&part != largest) move_out(number, part, moved);
    }
  }

  void move_out(int number, const States& part, States& moved) {
    if (part.empty()) return;
    classes_[number].size -= part.size();
    for (const int state : part) class_of_[state] = static_cast<int>(classes_.size());
    classes_.push_back({part, part.size()});
    moved.insert(moved.end(), part.begin(), part.end());
  }

  const Dfa& dfa_;
  Budget& budget_;
  std::vector<States> predecessors_;
  std::vector<int> class_of_;
  std::vector<Class> classes_ = std::vector<Class>(2);
  States touched_;
  std::vector<bool> is_touched_;
};

// A state for each class that the start reaches. States of class -1 are left out.
Dfa quotient(const Dfa& dfa, const std::vector<int>& classes) {
  if (dfa.empty() || classes.front() < 0) return {};
  std::vector<int> numbers(std::ranges::max(classes) + 1, -1);
  States representatives = {0};
  numbers[classes.front()] = 0;
  Dfa result;
  while (result.states.size() < representatives.size()) {
    const Dfa::State& old = dfa.states[representatives[result.states.size()]];
    Dfa::State& state = result.states.emplace_back();
    state.accepting = old.accepting;
    for (const auto [first, last, target] : old.edges) {
      if (classes[target] < 0) continue;
      int& number = numbers[classes[target]];
      if (number < 0) {
        number = static_cast<int>(representatives.size());
        representatives.push_back(target);
      }
      state.add(first, last, number);
    }
  }
  return result;
}

}  // namespace

Dfa trimmed(const Dfa& dfa) {
  const std::vector<States> predecessors = predecessors_in(dfa);
  std::vector<int> classes(dfa.states.size(), -1);
  States live;
  for (int state = 0; state < std::ssize(dfa.states); ++state) {
    if (dfa.states[state].accepting) live.push_back(classes[state] = state);
  }
  while (!live.empty()) {
    const int state = live.back();
    live.pop_back();
    for (const int before : predecessors[state]) {
      if (classes[before] < 0) live.push_back(classes[before] = before);
    }
  }
  return quotient(dfa, classes);
}

std::vector<int> equivalence_classes(const Dfa& dfa, int depth, Budget& budget) {
  return Refinement(dfa, budget).run(depth);
}

Dfa minimized(const Dfa& dfa, Budget& budget) {
  const Dfa live = trimmed(dfa);
  return quotient(live, equivalence_classes(live, std::numeric_limits<int>::max(), budget));
}

}  // namespace tandem::grammar
