#include "grammar/ebnf/rule_set.h"

#include <algorithm>
#include <cctype>
#include <queue>

#include "text/utf8.h"

namespace tandem::grammar {
namespace {

void append_escaped(std::string& text, char32_t code) {
  const auto number = static_cast<std::uint32_t>(code);
  if (code >= ' ' && code < 0x7F &&
      std::u32string_view(U"\"\\[]^-").find(code) == std::u32string_view::npos) {
    text += static_cast<char>(code);
  } else {
    text += code > 0xFFFF ? fmt::format("\\U{:08x}", number) : fmt::format("\\u{:04x}", number);
  }
}

}  // namespace

Symbol::Symbol(std::string_view text) : least_bytes_(text.size()) {
  if (text.empty() || text.size() > kMostForcedBytes) return;
  spelling_ = '"';
  while (!text.empty()) {
    const Utf8Character next = first_character(text);
    text.remove_prefix(next.size);
    append_escaped(spelling_, next.code);
  }
  spelling_ += '"';
}

Symbol::Symbol(const CharSet& set) : least_bytes_(kMostForcedBytes + 1), spelling_("[") {
  for (auto [first, last] : set.ranges()) {
    first = std::max<char32_t>(first, 1);  // XGrammar's strings end at a NUL
    if (first > last) continue;
    least_bytes_ = 1;
    append_escaped(spelling_, first);
    if (last > first) append_escaped(spelling_ += '-', last);
  }
  spelling_ += ']';
}

void RuleSet::spell(const Symbols& symbols, std::string& text) {
  const std::size_t before = text.size();
  for (const Symbol& symbol : symbols) {
    if (symbol.rule_ >= 0) text.append(" r").append(std::to_string(symbol.rule_));
    if (!symbol.spelling_.empty()) text.append(" ").append(symbol.spelling_);
  }
  if (text.size() == before) text += " \"\"";
}

Rule RuleSet::add(Choices choices) {
  std::erase_if(choices, [](const Symbols& symbols) {
    return std::ranges::any_of(
        symbols, [](const Symbol& each) { return each.least_bytes_ > kMostForcedBytes; });
  });
  if (choices.size() == 1 && choices[0].size() == 1 && choices[0][0].rule_ >= 0)
    return {choices[0][0].rule_};
  std::string key;
  for (const Symbols& symbols : choices) spell(symbols, key += '|');
  budget_.spend(16 + key.size() / 4);
  const auto [entry, is_new] = known_.try_emplace(std::move(key), static_cast<int>(rules_.size()));
  if (is_new) define(declare(), std::move(choices));
  return {entry->second};
}

Rule RuleSet::declare() {
  budget_.spend(16);
  rules_.emplace_back();
  return {static_cast<int>(rules_.size()) - 1};
}

void RuleSet::define(Rule rule, Choices choices) {
  for (const Symbols& symbols : choices) {
    budget_.spend(8);
    for (const Symbol& symbol : symbols)
      budget_.spend((sizeof(Symbol) + symbol.spelling_.size()) / 4);
  }
  rules_[rule.index].choices = std::move(choices);
}

Rule RuleSet::repeat(const Symbol& symbol, int least, std::optional<int> most) {
  Rule rest = most ? add({{}}) : declare();
  if (!most) define(rest, {{symbol, rest}, {}});
  for (int count = least; count < most.value_or(0); ++count) rest = add({{symbol, rest}, {}});
  for (int count = 0; count < least; ++count) rest = add({{symbol, rest}});
  return rest;
}

// Knuth's form of Dijkstra's algorithm: rules are settled in the order of their shortest matches.
std::vector<bool> RuleSet::have_matches() const {
  struct Choice {
    int rule;
    int unsettled = 0;
    std::size_t bytes = 0;
  };
  std::vector<Choice> choices;
  std::vector<std::vector<std::size_t>> users(rules_.size());
  using Match = std::pair<std::size_t, int>;
  std::priority_queue<Match, std::vector<Match>, std::greater<>> shortest;
  for (int rule = 0; rule < std::ssize(rules_); ++rule) {
    for (const Symbols& symbols : rules_[rule].choices) {
      budget_.spend(2 * symbols.size());
      Choice& choice = choices.emplace_back(Choice{rule});
      for (const Symbol& symbol : symbols) {
        choice.bytes += symbol.least_bytes_;
        if (symbol.rule_ < 0) continue;
        ++choice.unsettled;
        users[symbol.rule_].push_back(choices.size() - 1);
      }
      if (choice.unsettled == 0) shortest.emplace(choice.bytes, rule);
    }
  }
  std::vector<bool> settled(rules_.size());
  while (!shortest.empty() && shortest.top().first <= kMostForcedBytes) {
    const auto [bytes, rule] = shortest.top();
    shortest.pop();
    if (settled[rule]) continue;
    settled[rule] = true;
    for (const std::size_t index : users[rule]) {
      Choice& choice = choices[index];
      choice.bytes += bytes;
      if (--choice.unsettled == 0) shortest.emplace(choice.bytes, choice.rule);
    }
  }
  return settled;
}

std::optional<std::string> RuleSet::print(Rule root) const {
  constexpr std::size_t kMostCopiedBytes = 24;
  const std::vector<bool> has_match = have_matches();
  if (!has_match[root.index]) return std::nullopt;
  const auto is_live = [&](const Symbol& symbol) {
    return symbol.rule_ < 0 ? symbol.least_bytes_ <= kMostForcedBytes : has_match[symbol.rule_];
  };
  std::string text = fmt::format("root ::= r{}\nnothing ::= \"\"\n", root.index);
  std::vector<bool> is_reached(rules_.size());
  std::vector<int> pending;
  const auto reach = [&](int rule) {
    if (rule < 0 || is_reached[rule]) return;
    is_reached[rule] = true;
    pending.push_back(rule);
  };
  for (reach(root.index); !pending.empty(); text += '\n') {
    const Definition& definition = rules_[pending.back()];
    text += fmt::format("r{}", pending.back());
    pending.pop_back();
    const std::size_t start = text.size();
    bool names_rules = false;
    for (const char* sign = " ::="; const Symbols& symbols : definition.choices) {
      if (!std::ranges::all_of(symbols, is_live)) continue;
      spell(symbols, text += std::exchange(sign, " |"));
      for (const Symbol& symbol : symbols) {
        reach(symbol.rule_);
        names_rules |= symbol.rule_ >= 0;
      }
    }
    // XGrammar copies a rule that names no other into each choice that starts with it.
    if (!names_rules && text.size() - start > kMostCopiedBytes) text += " nothing";
    if (definition.next < 0 || !has_match[definition.next]) continue;
    text += fmt::format(" (= r{})", definition.next);
    reach(definition.next);
  }
  return text;
}

}  // namespace tandem::grammar
