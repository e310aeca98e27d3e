#include "grammar/ebnf/dfa_rules.h"

#include "grammar/ebnf/json_escapes.h"

namespace tandem::grammar {
namespace {

// In characters. Longer tokens are few, and XGrammar tries each of them at every step.
constexpr int kOrdinaryToken = 24;
constexpr int kLeastAlike = 8;

std::map<int, CharSet> characters_by_target(const Dfa::State& state) {
  std::map<int, std::vector<CharRange>> ranges;
  for (const auto [first, last, target] : state.edges) ranges[target].push_back({first, last});
  std::map<int, CharSet> sets;
  for (auto& [target, own] : ranges) sets.emplace(target, std::move(own));
  return sets;
}

}  // namespace

class DfaRules::Writer {
 public:
  Writer(DfaRules& shared, const Dfa& dfa, const Setting& setting)
      : shared_(shared),
        rules_(shared.rules_),
        dfa_(dfa),
        setting_(setting),
        written_(dfa.states.size()) {
    // Otherwise nothing is known of what follows a match.
    if (setting.ending.empty() && !setting.ends_output) return;
    classes_ = equivalence_classes(dfa, kOrdinaryToken, rules_.budget());
    for (const int each : classes_) ++class_sizes_[each];
  }

  // From the last state on, so that automata with equal ends share their rules.
  Rule write() {
    for (int state = static_cast<int>(dfa_.states.size()); state-- > 0;) {
      const bool shares = !classes_.empty() && class_sizes_[classes_[state]] >= kLeastAlike;
      Choices choices;
      for (const auto& [target, set] : edges_of(state)) {
        if (shares) {
          const Rule ahead = outlook(target, kOrdinaryToken - 1);
          choices.push_back(
              {shared_.shared_step(set, setting_.is_json_string, ahead), rule_of(target)});
        } else {
          add_edge(set, rule_of(target), choices);
        }
      }
      if (dfa_.states[state].accepting) choices.push_back({setting_.ending});
      if (written_[state] || setting_.ends_output) {
        rules_.define(rule_of(state), std::move(choices));
      } else {
        written_[state] = rules_.add(std::move(choices));
      }
      // A noncharacter: XGrammar then need not try the tokens that go past the end.
      if (setting_.ends_output) rules_.promise_next(rule_of(state), rules_.add({{"\U0010FFFF"}}));
    }
    return rule_of(0);
  }

 private:
  std::map<int, CharSet> edges_of(int state) const {
    rules_.budget().spend(8 + 4 * dfa_.states[state].edges.size());
    return characters_by_target(dfa_.states[state]);
  }

  Rule rule_of(int state) {
    std::optional<Rule>& rule = written_[state];
    if (!rule) rule = rules_.declare();
    return *rule;
  }

  void add_edge(const CharSet& set, Rule next, Choices& choices) {
    for (const Symbols& spelling : shared_.spellings(set, setting_.is_json_string))
      choices.emplace_back(spelling).emplace_back(next);
  }

  // The next `depth` characters. XGrammar allows a token that ends within them, refuses one that
  // leaves them, and asks its parser about one that gets through.
  Rule outlook(int state, int depth) {
    if (depth == 0 || (setting_.ends_output && dfa_.states[state].edges.empty()))
      return rules_.add({{}});
    const std::pair key(classes_[state], depth);
    if (const auto known = outlooks_.find(key); known != outlooks_.end()) return known->second;
    Choices choices;
    for (const auto& [target, set] : edges_of(state))
      add_edge(set, outlook(target, depth - 1), choices);
    if (dfa_.states[state].accepting && !setting_.ends_output) choices.push_back({setting_.ending});
    return outlooks_.emplace(key, rules_.add(std::move(choices))).first->second;
  }

  DfaRules& shared_;
  RuleSet& rules_;
  const Dfa& dfa_;
  const Setting& setting_;
  std::vector<std::optional<Rule>> written_;
  std::vector<int> classes_;
  std::map<int, int> class_sizes_;
  std::map<std::pair<int, int>, Rule> outlooks_;
};

Rule DfaRules::write(const Dfa& dfa, const Setting& setting) {
  return dfa.empty() ? rules_.add({}) : Writer(*this, dfa, setting).write();
}

const Choices& DfaRules::spellings(const CharSet& set, bool is_json) {
  const auto [entry, is_new] = spellings_.try_emplace({set, is_json});
  if (is_new) entry->second = is_json ? json_spellings(set, rules_) : Choices{{set}};
  return entry->second;
}

// XGrammar relies on a promise only if its rule is used once, and neither first nor last.
Rule DfaRules::shared_step(const CharSet& set, bool is_json, Rule next) {
  const std::pair key(&spellings(set, is_json), next);
  if (const auto known = steps_.find(key); known != steps_.end()) return known->second;
  const Rule character = rules_.declare();
  rules_.define(character, *key.first);
  rules_.promise_next(character, next);
  const Rule nothing = rules_.add({{}});
  return steps_.emplace(key, rules_.add({{nothing, character, nothing}})).first->second;
}

}  // namespace tandem::grammar
