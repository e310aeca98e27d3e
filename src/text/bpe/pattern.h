#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace tandem::bpe {

// What a normalizer or a pre-tokenizer looks for.
class Pattern {
 public:
  // Gets the byte range of a match, or of the text between two matches.
  using Visitor = std::function<void(std::size_t begin, std::size_t end, bool is_match)>;

  static Pattern literal(std::string text);
  // Takes Oniguruma's syntax, and refuses what PCRE2 would read differently.
  static Pattern regex(std::string_view source);

  // Covers `text`, which must be valid UTF-8, from left to right.
  void scan(std::string_view text, const Visitor& visit) const;

 private:
  class Regex;

  Pattern() = default;

  std::string literal_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace tandem::bpe
