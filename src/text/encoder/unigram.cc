#include "text/encoder/unigram.h"

#include <algorithm>

#include "base/error.h"
#include "text/utf8.h"

namespace tandem {
namespace {

constexpr double kUnknownPenalty = 10;
// The work for each character grows with it.
constexpr std::size_t kLongestUnigramPiece = 512;

// The best cut of a word up to some byte, by its last piece.
struct BestCut {
  double score = 0;
  std::uint32_t start = 0;
  TokenId id = -1;
};

}  // namespace

Unigram::Unigram(bpe::Vocabulary vocabulary, std::vector<double> scores, TokenId unknown)
    : vocabulary_(std::move(vocabulary)), scores_(std::move(scores)), unknown_(unknown) {
  if (unknown_ >= std::ssize(scores_)) fail("unk_id is not in the vocabulary");
  unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
  for (const std::string_view spelling : vocabulary_.spellings_by_id())
    longest_piece_ = std::max(longest_piece_, spelling.size());
  if (longest_piece_ > kLongestUnigramPiece)
    fail("a piece has more than {} bytes", kLongestUnigramPiece);
}

// Of equal cuts, the one whose last piece is longest wins.
void Unigram::encode(std::string_view word, std::vector<TokenId>& tokens) const {
  const auto next = [&](std::size_t at) { return at + first_character(word.substr(at)).size; };
  std::vector<BestCut> best(word.size() + 1);
  for (std::size_t start = 0; start < word.size(); start = next(start)) {
    const auto offer = [&](std::size_t end, TokenId id, double score) {
      score += best[start].score;
      if (best[end].id < 0 || score > best[end].score)
        best[end] = {score, static_cast<std::uint32_t>(start), id};
    };
    for (std::size_t end = start; end < word.size() && end - start <= longest_piece_;) {
      const bool one_character = end == start;
      end = next(end);
      if (const auto id = vocabulary_.find(word.substr(start, end - start))) {
        offer(end, *id, scores_[*id]);
      } else if (one_character) {
        offer(end, unknown_, unknown_score_);
      }
    }
  }
  const std::size_t before = tokens.size();
  for (std::size_t end = word.size(); end > 0; end = best[end].start) {
    const bool joins =
        best[end].id == unknown_ && tokens.size() > before && tokens.back() == unknown_;
    if (!joins) tokens.push_back(best[end].id);
  }
  std::reverse(tokens.begin() + before, tokens.end());
}

}  // namespace tandem
