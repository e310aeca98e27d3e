#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/vocabulary.h"

namespace tandem {

// BERT's model: each word is cut into the longest pieces that the vocabulary has, from the left.
class WordPiece {
 public:
  // Pieces after a word's first are spelled with `prefix`. A word that cannot be cut, or has more
  // than `longest_word` characters, is one `unknown` token.
  WordPiece(bpe::Vocabulary vocabulary, std::string_view unknown, std::string prefix,
            std::size_t longest_word);

  const bpe::Vocabulary& vocabulary() const { return vocabulary_; }
  void encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  bool add_pieces(std::string_view word, std::vector<TokenId>& tokens) const;

  bpe::Vocabulary vocabulary_;
  TokenId unknown_ = 0;
  std::string prefix_;
  std::size_t longest_word_;
  std::size_t longest_piece_ = 0;  // in bytes
};

}  // namespace tandem
