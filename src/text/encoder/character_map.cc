#include "text/encoder/character_map.h"

#include <cstring>

#include "base/error.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace tandem {

CharacterMap::CharacterMap(std::string_view bytes) {
  std::uint32_t size = 0;
  if (bytes.size() >= sizeof(size)) std::memcpy(&size, bytes.data(), sizeof(size));
  if (size == 0 || size % sizeof(size) != 0 || size > bytes.size() - sizeof(size))
    fail("precompiled_charsmap is malformed");
  trie_.resize(size / sizeof(size));
  std::memcpy(trie_.data(), bytes.data() + sizeof(size), size);
  replacements_ = bytes.substr(sizeof(size) + size);
  if (!is_valid_utf8(replacements_)) fail("precompiled_charsmap is not in UTF-8");
}

std::optional<std::string_view> CharacterMap::find(std::string_view key) const {
  constexpr std::uint32_t kIsValue = 1U << 31;
  constexpr std::uint32_t kHasLeaf = 1U << 8;
  const auto offset = [](std::uint32_t bits) { return (bits >> 10) << ((bits & 1U << 9) >> 6); };
  std::uint32_t node = offset(unit(0));
  for (const unsigned char byte : key) {
    const std::uint32_t child = unit(node ^ byte);
    if (byte == 0 || (child & (kIsValue | 0xff)) != byte) break;
    node ^= byte ^ offset(child);
    if ((child & kHasLeaf) == 0) continue;
    const std::uint32_t start = unit(node) & ~kIsValue;
    if (start >= replacements_.size() || is_continuation_byte(replacements_[start])) break;
    return replacements_.c_str() + start;
  }
  return std::nullopt;
}

// As in the tokenizers library, a short grapheme is replaced as a whole, even if only its start is
// known, and any other one character by character.
std::string CharacterMap::operator()(std::string_view text) const {
  constexpr std::size_t kLongestKey = 5;
  std::string result;
  while (!text.empty()) {
    std::string_view grapheme = text.substr(0, first_grapheme_size(text));
    text.remove_prefix(grapheme.size());
    if (const auto whole = grapheme.size() <= kLongestKey ? find(grapheme) : std::nullopt) {
      result += *whole;
      continue;
    }
    while (!grapheme.empty()) {
      const std::string_view character = grapheme.substr(0, first_character(grapheme).size);
      result += find(character).value_or(character);
      grapheme.remove_prefix(character.size());
    }
  }
  return result;
}

}  // namespace tandem
