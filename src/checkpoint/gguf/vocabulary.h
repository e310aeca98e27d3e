#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/gguf/metadata.h"
#include "checkpoint/gguf/pre_tokenizers.h"

namespace tandem::gguf {

// The tokenizer in a file's metadata, and Hugging Face's documents for it.
class Vocabulary {
 public:
  // Throws, naming it, for a kind of tokenizer that Tandem does not know.
  explicit Vocabulary(const Metadata& metadata);

  std::string tokenizer_json() const;
  std::string tokenizer_config_json() const;
  std::string generation_config_json() const;

 private:
  // As numbered in tokenizer.ggml.token_type.
  enum Kind { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused };

  void find_endings();
  std::optional<int> find_spelled(std::string_view spelling) const;
  // `role` is such as "bos".
  std::optional<int> find_id(std::string_view role) const;
  bool is_listed(std::size_t id) const { return kinds_[id] != kUnused && !tokens_[id].empty(); }
  std::string write_added_tokens() const;
  std::string write_frame() const;
  std::string write_byte_level_stages() const;
  std::string write_sentence_piece_stages() const;
  void append_stored_merges(std::string& json) const;
  void append_scored_merges(std::string& json) const;
  void require_moderate(const std::string& json) const;

  const Metadata& metadata_;
  const PreTokenizer* byte_level_ = nullptr;  // null for SentencePiece
  bool is_gemma4_ = false;  // spelled as in SentencePiece, but with a list of merges
  std::vector<std::string_view> tokens_;
  std::vector<Kind> kinds_;
  std::vector<int> ending_ids_;  // of the tokens that end a reply
};

}  // namespace tandem::gguf
