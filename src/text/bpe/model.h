#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/bpe/string_list.h"
#include "text/bpe/vocabulary.h"

namespace tandem::bpe {

struct ModelOptions {
  std::optional<std::string> unk_token;
  bool fuse_unk = false;
  bool byte_fallback = false;
  bool ignore_merges = false;  // a word that is in the vocabulary is one token
};

// Byte-pair encoding of single words.
class Model {
 public:
  // `merges` holds the left and the right spelling of each merge, the most urgent first. Or else
  // `ranks` has the place of each in that order, which several may share.
  Model(Vocabulary vocabulary, const StringList& merges, std::span<const std::uint32_t> ranks,
        const ModelOptions& options);

  const Vocabulary& vocabulary() const { return vocabulary_; }

 private:
  friend class WordEncoder;

  struct Merge {
    TokenId left = -1;  // -1 in an empty slot
    TokenId right = -1;
    TokenId merged = -1;
    std::uint32_t rank = 0;
  };

  // The slot that holds the pair's merge, or else the empty one where it belongs.
  std::size_t slot_of(TokenId left, TokenId right) const;

  Vocabulary vocabulary_;
  std::vector<Merge> merges_;  // by open addressing
  std::array<std::optional<TokenId>, 256> byte_tokens_;
  std::optional<TokenId> unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;
};

// Encodes the words of one text, in n log n time each, reusing its working memory.
class WordEncoder {
 public:
  // Merging never produces an id that is set in `banned`, which may change between words.
  WordEncoder(const Model& model, const std::vector<bool>& banned)
      : model_(model), banned_(banned) {}

  void encode(std::string_view word, std::vector<TokenId>& tokens);

 private:
  static constexpr int kNone = -1;

  struct Symbol {
    TokenId id;  // kNone once merged into its left neighbour
    int previous;
    int next;
  };

  // A pair that could merge when it was queued.
  struct Candidate {
    std::uint32_t rank;
    int position;
    TokenId merged;
  };

  static bool less_urgent(const Candidate& a, const Candidate& b);
  bool is_banned(TokenId id) const;
  void add_symbol(TokenId id);
  bool add_byte_symbols(std::string_view character);
  void split_into_symbols(std::string_view word);
  // The merge of the symbol at `position` with the next, or null.
  const Model::Merge* merge_at(int position) const;
  void queue_pair(int position);

  const Model& model_;
  const std::vector<bool>& banned_;
  std::vector<Symbol> symbols_;
  std::vector<Candidate> queue_;  // a heap
};

}  // namespace tandem::bpe
