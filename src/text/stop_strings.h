#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

// Cuts one stream of text before its first stop string: the one that is complete first, and of
// those that end together the longest. So the result does not depend on how the text was divided.
class StopStrings {
 public:
  // Empty strings are ignored.
  explicit StopStrings(std::span<const std::string> stops);

  // Returns the text that can no longer be part of a stop string, and nothing once stopped.
  // The result is valid UTF-8 if the pieces and the stop strings are.
  std::string push(std::string_view piece);
  // Returns what was held back, for a stream that ended without a stop string.
  std::string finish();

  bool stopped() const { return match_.has_value(); }
  // The stop string that was found. Only when stopped.
  const std::string& match() const { return patterns_[*match_].text; }

 private:
  struct Pattern {
    std::string text;
    std::vector<std::size_t> borders;  // Knuth-Morris-Pratt's table
    std::size_t matched = 0;

    void advance(char byte);
  };

  std::string_view held() const;

  std::vector<Pattern> patterns_;
  std::size_t longest_ = 0;  // the pattern whose matched prefix is the text held back
  std::optional<std::size_t> match_;
};

}  // namespace tandem
