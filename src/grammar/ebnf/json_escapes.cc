#include "grammar/ebnf/json_escapes.h"

#include <algorithm>
#include <map>

namespace tandem::grammar {
namespace {

using Ranges = std::vector<CharRange>;

// Ranges of numbers, by their part above the lowest `bits`: what the lowest bits may be behind it.
std::map<char32_t, Ranges> split_at_bit(const Ranges& ranges, int bits) {
  const char32_t low_mask = (1U << bits) - 1;
  std::map<char32_t, Ranges> by_high;
  for (const auto [first, last] : ranges) {
    for (char32_t high = first >> bits; high <= last >> bits; ++high) {
      by_high[high].push_back({std::max<char32_t>(first, high << bits) & low_mask,
                               std::min<char32_t>(last, high << bits | low_mask) & low_mask});
    }
  }
  return by_high;
}

Rule hex_number(const Ranges& ranges, int digits, RuleSet& rules) {
  std::map<Ranges, Ranges> digits_by_rest;
  rules.budget().spend(16 * ranges.size());
  for (const auto& [value, rest] : split_at_bit(ranges, 4 * (digits - 1))) {
    for (const char* spellings : {"0123456789abcdef", "0123456789ABCDEF"}) {
      const auto digit = static_cast<char32_t>(spellings[value]);
      digits_by_rest[rest].push_back({digit, digit});
    }
  }
  Choices choices;
  for (const auto& [rest, first_digits] : digits_by_rest) {
    choices.push_back({CharSet(first_digits)});
    if (digits > 1) choices.back().emplace_back(hex_number(rest, digits - 1, rules));
  }
  return rules.add(std::move(choices));
}

void add_surrogate_pairs(const CharSet& astral, RuleSet& rules, Choices& escapes) {
  constexpr char32_t kHighOffset = 0xD800 - (0x10000 >> 10);
  constexpr char32_t kLowOffset = 0xDC00;
  std::map<Ranges, Ranges> highs_by_lows;
  for (const auto& [high, lows] : split_at_bit(astral.ranges(), 10)) {
    Ranges& highs = highs_by_lows[lows];
    if (highs.empty() || highs.back().last + 1 != high + kHighOffset)
      highs.push_back({high + kHighOffset, 0});
    highs.back().last = high + kHighOffset;
    rules.budget().spend(4);
  }
  for (const auto& [bits, highs] : highs_by_lows) {
    Ranges lows;
    for (const auto [first, last] : bits) lows.push_back({first + kLowOffset, last + kLowOffset});
    escapes.push_back({"u", hex_number(highs, 4, rules), "\\u", hex_number(lows, 4, rules)});
  }
}

}  // namespace

Choices json_spellings(const CharSet& set, RuleSet& rules) {
  constexpr std::string_view kCharacters = "\"\\/\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\/bfnrt";
  Ranges letters;
  for (std::size_t i = 0; i < kLetters.size(); ++i) {
    const auto letter = static_cast<char32_t>(kLetters[i]);
    if (set.contains(kCharacters[i])) letters.push_back({letter, letter});
  }
  Choices escapes = {{CharSet(letters)},
                     {"u", hex_number((set & CharSet{{0, 0xFFFF}}).ranges(), 4, rules)}};
  add_surrogate_pairs(set & CharSet{{0x10000, kLastCharacter}}, rules, escapes);
  const CharSet plain = set & ~CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}};
  return {{plain}, {"\\", rules.add(std::move(escapes))}};
}

}  // namespace tandem::grammar
