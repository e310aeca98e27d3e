#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/token.h"
#include "text/tokenizer.h"

namespace tandem {

struct DetokenizerOptions {
  bool skip_special_tokens = true;
  // True for a chat reply or an echoed prompt, which lose the space that SentencePiece puts before
  // a text. False for the continuation of a raw prompt, where that space separates two words.
  bool starts_text = true;
  // These are kept even if they are special: all that a grammar can allow, and the model's own.
  bool keeps_reply_markers = false;
  std::span<const std::string_view> markers;
};

// Turns one stream of tokens into pieces of valid UTF-8. The tokenizer must outlive it.
class Detokenizer {
 public:
  Detokenizer(const Tokenizer& tokenizer, DetokenizerOptions options);

  // The characters that `token` completes, perhaps none. Broken ones become U+FFFD.
  // A stop token is never a marker, though another model's markup may spell it.
  std::string push(TokenId token, bool is_stop_token = false);
  // U+FFFD if the stream ended inside a character, else nothing.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  DetokenizerOptions options_;
  bool strip_space_;
  std::string unfinished_;  // the first bytes of one character
};

std::string detokenize(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                       DetokenizerOptions options);

}  // namespace tandem
