#include "text/encoder/word_piece.h"

#include <algorithm>

#include "base/error.h"
#include "text/utf8.h"

namespace tandem {

WordPiece::WordPiece(bpe::Vocabulary vocabulary, std::string_view unknown, std::string prefix,
                     std::size_t longest_word)
    : vocabulary_(std::move(vocabulary)), prefix_(std::move(prefix)), longest_word_(longest_word) {
  const std::optional<TokenId> id = vocabulary_.find(unknown);
  if (!id) fail("the unknown token {} is not in the vocabulary", unknown);
  unknown_ = *id;
  for (const std::string_view spelling : vocabulary_.spellings_by_id())
    longest_piece_ = std::max(longest_piece_, spelling.size());
}

void WordPiece::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  const std::size_t before = tokens.size();
  if (count_characters(word) <= longest_word_ && add_pieces(word, tokens)) return;
  tokens.resize(before);
  tokens.push_back(unknown_);
}

bool WordPiece::add_pieces(std::string_view word, std::vector<TokenId>& tokens) const {
  std::string piece;
  for (std::string_view prefix; !word.empty(); prefix = prefix_) {
    piece.assign(prefix).append(word.substr(0, longest_piece_));
    // The vocabulary is valid UTF-8, so it has no piece that ends within a character.
    std::optional<TokenId> id = vocabulary_.find(piece);
    while (!id && piece.size() > prefix.size() + 1) {
      piece.pop_back();
      id = vocabulary_.find(piece);
    }
    if (!id) return false;
    tokens.push_back(*id);
    word.remove_prefix(piece.size() - prefix.size());
  }
  return true;
}

}  // namespace tandem
