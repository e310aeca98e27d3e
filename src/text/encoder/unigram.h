#pragma once

#include <string_view>
#include <vector>

#include "text/bpe/vocabulary.h"

namespace tandem {

// SentencePiece's model: each word is cut into the pieces whose scores have the largest sum.
class Unigram {
 public:
  // `scores` are by id. A run of characters that no piece covers is one `unknown` token.
  Unigram(bpe::Vocabulary vocabulary, std::vector<double> scores, TokenId unknown);

  const bpe::Vocabulary& vocabulary() const { return vocabulary_; }
  void encode(std::string_view word, std::vector<TokenId>& tokens) const;

 private:
  bpe::Vocabulary vocabulary_;
  std::vector<double> scores_;
  TokenId unknown_;
  double unknown_score_ = 0;
  std::size_t longest_piece_ = 0;  // in bytes
};

}  // namespace tandem
