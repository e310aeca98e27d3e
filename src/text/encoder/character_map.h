#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem {

// SentencePiece's normalizer, which tokenizer.json calls Precompiled: a double-array trie from
// characters to what replaces them.
class CharacterMap {
 public:
  // The size of the trie, the trie, and then the replacements, each ended by a zero.
  explicit CharacterMap(std::string_view bytes);

  // `text` must be valid UTF-8.
  std::string operator()(std::string_view text) const;

 private:
  // For the shortest start of `key` that the trie has.
  std::optional<std::string_view> find(std::string_view key) const;
  std::uint32_t unit(std::uint32_t index) const { return index < trie_.size() ? trie_[index] : 0; }

  std::vector<std::uint32_t> trie_;
  std::string replacements_;
};

}  // namespace tandem
