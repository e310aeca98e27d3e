#include "grammar/automata/nfa.h"

#include <algorithm>
#include <numeric>

namespace tandem::grammar {
namespace {

constexpr int kFoundNode = 0;
constexpr int kBeginning = -1;  // marks the start's subset, in which ^ holds

}  // namespace

// Builds from the end: each function takes the node that follows, and returns its own first.
class Nfa::Builder {
 public:
  Builder(Nfa& nfa, Budget& budget, int largest_count)
      : nfa_(nfa), budget_(budget), largest_count_(largest_count) {}

  int search(const Regex& regex) {
    add({Node::kFound, kFoundNode, index_of(all_.chars)});
    return loop(all_, build(regex, kFoundNode));
  }

 private:
  int add(Node node) {
    budget_.spend(8);
    nfa_.nodes_.push_back(node);
    return static_cast<int>(nfa_.nodes_.size()) - 1;
  }

  int index_of(const CharSet& set) {
    budget_.spend(set.ranges().size() / 8);
    const auto [entry, is_new] = indices_.try_emplace(set, static_cast<int>(nfa_.sets_.size()));
    if (is_new) nfa_.sets_.push_back(set);
    return entry->second;
  }

  int build(const Regex& regex, int next) {
    budget_.spend(1);
    switch (regex.kind) {
      case Regex::kChars:
        return add({Node::kChars, next, index_of(regex.chars)});
      case Regex::kSequence:
      case Regex::kGroup:
        return std::accumulate(regex.parts.rbegin(), regex.parts.rend(), next,
                               [&](auto rest, const Regex& part) { return build(part, rest); });
      case Regex::kChoice: {
        int first = build(regex.parts.front(), next);
        for (const Regex& part : std::span(regex.parts).subspan(1))
          first = add({Node::kFork, first, build(part, next)});
        return first;
      }
      case Regex::kRepeat:
        return repeat(regex, next);
      case Regex::kStart:
        return add({Node::kAtStart, next});
      case Regex::kEnd:
        return add({Node::kAtEnd, next});
      case Regex::kBackReference:
        return loop(all_, next);
      case Regex::kAssertion:
        break;
    }
    return next;
  }

  int loop(const Regex& body, int next) {
    const int fork = add({Node::kFork, next});
    const int first = build(body, fork);
    nfa_.nodes_[fork].other = first;
    return fork;
  }

  int repeat(const Regex& regex, int next) {
    const Regex& body = regex.parts.front();
    int first = next;
    if (regex.most && *regex.most <= largest_count_) {
      for (int count = regex.least; count < *regex.most; ++count)
        first = add({Node::kFork, next, build(body, first)});
    } else {
      first = loop(body, next);
    }
    for (int count = 0; count < std::min(regex.least, largest_count_); ++count)
      first = build(body, first);
    return first;
  }

  Nfa& nfa_;
  Budget& budget_;
  int largest_count_;
  Regex all_{.kind = Regex::kChars, .chars = CharSet::all()};
  std::map<CharSet, int> indices_;
};

class Nfa::Closures {
 public:
  Closures(const Nfa& nfa, Budget& budget)
      : nfa_(nfa), budget_(budget), visits_(nfa.nodes_.size()) {}

  Nodes of_start() {
    Nodes nodes = of({nfa_.start_}, true);
    nodes.insert(nodes.begin(), kBeginning);
    return nodes;
  }

  // The nodes that wait for a character or for the end, in order.
  Nodes of(Nodes pending, bool at_start = false, bool at_end = false) {
    Nodes reached;
    ++visit_;
    while (!pending.empty()) {
      const int index = pending.back();
      pending.pop_back();
      budget_.spend(1);
      if (index == kFoundNode) return {kFoundNode};  // whatever follows
      if (index == kBeginning || std::exchange(visits_[index], visit_) == visit_) continue;
      const Node& node = nfa_.nodes_[index];
      if (node.kind == Node::kFork) pending.push_back(node.other);
      if (node.kind == Node::kChars || (node.kind == Node::kAtEnd && !at_end)) {
        reached.push_back(index);
      } else if (node.kind != Node::kAtStart || at_start) {
        pending.push_back(node.next);
      }
    }
    std::ranges::sort(reached);
    return reached;
  }

  bool may_end(const Nodes& nodes) {
    const bool at_start = !nodes.empty() && nodes.front() == kBeginning;
    return of(nodes, at_start, true) == Nodes{kFoundNode};
  }

  // By the index of the characters that lead there.
  std::map<int, Nodes> successors(const Nodes& nodes) const {
    std::map<int, Nodes> by_set;
    for (const int index : nodes) {
      if (index == kBeginning || nfa_.nodes_[index].kind == Node::kAtEnd) continue;
      by_set[nfa_.nodes_[index].other].push_back(nfa_.nodes_[index].next);
    }
    return by_set;
  }

 private:
  const Nfa& nfa_;
  Budget& budget_;
  std::vector<int> visits_;
  int visit_ = 0;
};

Nfa::Nfa(const Regex& regex, Budget& budget, int largest_count) {
  start_ = Builder(*this, budget, largest_count).search(regex);
}

Dfa Nfa::determinized(const DfaLimits& limits) const {
  Closures closures(*this, limits.budget);
  const auto expand = [&](const Nodes& nodes, Dfa::State& state, const auto& number_of) {
    state.accepting = closures.may_end(nodes);
    const std::map<int, Nodes> successors = closures.successors(nodes);
    std::vector<std::pair<char32_t, int>> borders;  // at which a set begins or ends
    for (const auto& [set, after] : successors) {
      for (const auto [first, last] : sets_[set].ranges())
        borders.insert(borders.end(), {{first, set}, {last + 1, set}});
    }
    std::ranges::sort(borders);
    std::vector<int> open_sets;
    std::map<std::vector<int>, int> targets;
    for (std::size_t i = 0; i + 1 < borders.size(); ++i) {
      const auto [code, set] = borders[i];
      limits.budget.spend(1 + open_sets.size());
      if (std::erase(open_sets, set) == 0)
        open_sets.insert(std::ranges::lower_bound(open_sets, set), set);
      if (open_sets.empty() || borders[i + 1].first == code) continue;
      const auto [target, is_new] = targets.try_emplace(open_sets);
      if (is_new) {
        Nodes after;
        for (const int open : open_sets)
          std::ranges::copy(successors.at(open), std::back_inserter(after));
        target->second = number_of(closures.of(std::move(after)));
      }
      state.add(code, borders[i + 1].first - 1, target->second);
    }
  };
  return minimized(explore(closures.of_start(), limits, expand), limits.budget);
}

Dfa Nfa::without_empty_edges(const DfaLimits& limits) const {
  Closures closures(*this, limits.budget);
  const auto expand = [&](const Nodes& nodes, Dfa::State& state, const auto& number_of) {
    state.accepting = closures.may_end(nodes);
    for (const auto& [set, after] : closures.successors(nodes)) {
      for (const int node : after) {
        const int target = number_of(closures.of({node}));
        limits.budget.spend(4 * sets_[set].ranges().size());
        for (const auto [first, last] : sets_[set].ranges()) state.add(first, last, target);
      }
    }
  };
  return trimmed(explore(closures.of_start(), limits, expand));
}

}  // namespace tandem::grammar
