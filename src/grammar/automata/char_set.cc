#include "grammar/automata/char_set.h"

#include <algorithm>

namespace tandem::grammar {

CharSet::CharSet(std::vector<CharRange> ranges) {
  constexpr CharRange kSurrogates{0xD800, 0xDFFF};
  const auto append = [&](char32_t first, char32_t last) {
    if (first > last) return;
    if (ranges_.empty() || first > ranges_.back().last + 1) return ranges_.push_back({first, last});
    ranges_.back().last = std::max(ranges_.back().last, last);
  };
  std::ranges::sort(ranges);
  for (const auto [first, last] : ranges)
    append(first, std::min<char32_t>(last, kSurrogates.first - 1));
  for (const auto [first, last] : ranges)
    append(std::max<char32_t>(first, kSurrogates.last + 1), std::min(last, kLastCharacter));
}

bool CharSet::contains(char32_t code) const {
  const auto found = std::ranges::lower_bound(ranges_, code, {}, &CharRange::last);
  return found != ranges_.end() && found->first <= code;
}

CharSet CharSet::operator~() const {
  std::vector<CharRange> gaps;
  char32_t next = 0;
  for (const auto [first, last] : ranges_) {
    if (first > next) gaps.push_back({next, first - 1});
    next = last + 1;
  }
  gaps.push_back({next, kLastCharacter});
  return CharSet(std::move(gaps));
}

CharSet CharSet::operator|(const CharSet& other) const {
  std::vector<CharRange> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return CharSet(std::move(both));
}

}  // namespace tandem::grammar
