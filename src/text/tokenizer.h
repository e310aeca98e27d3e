#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "checkpoint/checkpoint.h"

namespace tandem {

// A token that is found by its spelling, before the text is cut into words.
struct AddedToken {
  TokenId id = 0;
  std::string content;
  bool special = false;
  bool lstrip = false;
  bool rstrip = false;
  bool single_word = false;
  bool normalized = false;
};

// Bytes of a text.
struct TextSpan {
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

// Says whether the bytes [begin, end) of a text, which spell `token`, may be read as that token.
using AddedTokenFilter =
    std::function<bool(const AddedToken& token, std::size_t begin, std::size_t end)>;

// What the post-processor makes of a text, or of a pair, is a list of these.
struct FramePart {
  enum Kind { kToken, kFirstText, kSecondText };

  Kind kind = kToken;
  TokenId id = 0;
  int type = 0;  // its token type, which tells a pair's texts apart
};

// Asks for a tokenizer that only encodes. It may then be WordPiece or Unigram too, and have
// normalizers that lose text. It cannot locate tokens, and gives no token any bytes.
struct EncodeOnly {
  bool lowercase = false;  // before its own normalizer
};

// A `tokenizer.json` tokenizer, which is BPE if it is to decode. Any number of threads may use one.
class Tokenizer {
 public:
  // Reads tokenizer.json, or else tekken.json or tiktoken.model, and tokenizer_config.json and
  // special_tokens_map.json if they exist.
  explicit Tokenizer(const Checkpoint& checkpoint,
                     std::optional<EncodeOnly> encode_only = std::nullopt);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Encodes a raw prompt: special tokens in `text` are parsed. `add_special_tokens` adds what the
  // post-processor puts around a text, usually BOS. Throws an Error if `text` is not UTF-8.
  std::vector<TokenId> encode(std::string_view text, bool add_special_tokens) const;
  // Adds nothing, and reads the added tokens that `filter` turns down as plain text.
  std::vector<TokenId> encode_filtered(std::string_view text, const AddedTokenFilter& filter) const;
  // Where each of the tokens that `text` was encoded as came from, in whole characters. A token
  // that the tokenizer added gets an empty span.
  std::vector<TextSpan> locate(std::string_view text, std::span<const TokenId> tokens) const;

  std::span<const FramePart> frame() const;
  // Empty unless the tokenizer only encodes, and has one.
  std::span<const FramePart> pair_frame() const;

  // What the token stands for in mid-text, which may be part of a character. Empty for an id
  // outside the vocabulary, as the rows that pad an embedding are.
  std::string_view token_bytes(TokenId id) const;
  bool is_special(TokenId id) const;
  // One more than the highest id.
  int vocab_size() const;
  // Whether a text's first token starts with a space that is not part of the text.
  bool strips_leading_space() const;

  std::optional<TokenId> bos_id() const;
  std::optional<TokenId> eos_id() const;
  // The spellings of "bos_token", "eos_token", "pad_token" and the like.
  const std::map<std::string, std::string>& named_tokens() const;
  std::span<const AddedToken> added_tokens() const;
  // Such as "v13". Empty unless it came from a tekken.json.
  const std::string& tekken_version() const;

 private:
  struct Impl;
  std::unique_ptr<const Impl> impl_;
};

}  // namespace tandem
