#pragma once

#include <compare>
#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace tandem::grammar {

inline constexpr char32_t kLastCharacter = 0x10FFFF;

struct CharRange {
  char32_t first;
  char32_t last;

  auto operator<=>(const CharRange&) const = default;
};

// A set of code points. It never holds surrogates, which UTF-8 cannot spell.
class CharSet {
 public:
  CharSet() = default;
  // The ranges may overlap, in any order.
  explicit CharSet(std::vector<CharRange> ranges);
  CharSet(std::initializer_list<CharRange> ranges) : CharSet(std::vector(ranges)) {}

  static CharSet all() { return {{0, kLastCharacter}}; }
  static CharSet one(char32_t code) { return {{code, code}}; }

  // In order, and no two touch.
  const std::vector<CharRange>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  bool contains(char32_t code) const;

  CharSet operator~() const;
  CharSet operator|(const CharSet& other) const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }
  auto operator<=>(const CharSet&) const = default;

 private:
  std::vector<CharRange> ranges_;
};

}  // namespace tandem::grammar
