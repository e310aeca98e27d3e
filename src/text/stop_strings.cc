#include "text/stop_strings.h"

#include <algorithm>

namespace tandem {
namespace {

// The first `count` bytes of `head` followed by `tail`.
std::string take(std::size_t count, std::string_view head, std::string_view tail) {
  std::string text(head.substr(0, count));
  text += tail.substr(0, count - text.size());
  return text;
}

}  // namespace

void StopStrings::Pattern::advance(char byte) {
  while (matched > 0 && text[matched] != byte) matched = borders[matched - 1];
  if (text[matched] == byte) ++matched;
}

StopStrings::StopStrings(std::span<const std::string> stops) {
  for (const std::string& stop : stops) {
    if (stop.empty()) continue;
    Pattern& pattern = patterns_.emplace_back(Pattern{.text = stop, .borders = {0}});
    for (std::size_t i = 1; i < stop.size(); ++i) {
      pattern.advance(stop[i]);
      pattern.borders.push_back(pattern.matched);
    }
    pattern.matched = 0;
  }
}

std::string_view StopStrings::held() const {
  if (patterns_.empty() || stopped()) return {};
  const Pattern& pattern = patterns_[longest_];
  return std::string_view(pattern.text).substr(0, pattern.matched);
}

std::string StopStrings::push(std::string_view piece) {
  if (stopped()) return {};
  const std::string_view before = held();
  for (std::size_t i = 0; i < piece.size(); ++i) {
    for (std::size_t index = 0; index < patterns_.size(); ++index) {
      Pattern& pattern = patterns_[index];
      pattern.advance(piece[i]);
      const bool complete = pattern.matched == pattern.text.size();
      if (complete && (!stopped() || pattern.text.size() > match().size())) match_ = index;
    }
    if (stopped()) return take(before.size() + i + 1 - match().size(), before, piece);
  }
  longest_ = std::ranges::max_element(patterns_, {}, &Pattern::matched) - patterns_.begin();
  return take(before.size() + piece.size() - held().size(), before, piece);
}

std::string StopStrings::finish() {
  std::string text(held());
  for (Pattern& pattern : patterns_) pattern.matched = 0;
  return text;
}

}  // namespace tandem
