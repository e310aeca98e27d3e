#include "text/detokenizer.h"

#include <algorithm>

#include "text/reply/call_format.h"
#include "text/utf8.h"

namespace tandem {

Detokenizer::Detokenizer(const Tokenizer& tokenizer, DetokenizerOptions options)
    : tokenizer_(&tokenizer),
      options_(options),
      strip_space_(options.starts_text && tokenizer.strips_leading_space()) {}

std::string Detokenizer::push(TokenId token, bool is_stop_token) {
  std::string_view bytes = tokenizer_->token_bytes(token);
  if (options_.skip_special_tokens && tokenizer_->is_special(token)) {
    const bool is_marker = (options_.keeps_reply_markers && is_reply_marker(bytes)) ||
                           std::ranges::count(options_.markers, bytes) > 0;
    if (!is_marker || is_stop_token) return {};
  }
  if (strip_space_ && !bytes.empty()) {
    strip_space_ = false;
    if (bytes.front() == ' ') bytes.remove_prefix(1);
  }

  unfinished_ += bytes;
  std::string text;
  std::string_view rest = unfinished_;
  while (!rest.empty()) {
    const Utf8Character character = first_character(rest);
    if (character.status == Utf8Character::Status::kTruncated) break;
    append_utf8(text, character.code);
    rest.remove_prefix(character.size);
  }
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return text;
}

std::string Detokenizer::finish() {
  std::string text = to_valid_utf8(unfinished_);
  unfinished_.clear();
  return text;
}

std::string detokenize(const Tokenizer& tokenizer, std::span<const TokenId> tokens,
                       DetokenizerOptions options) {
  Detokenizer stream(tokenizer, options);
  std::string text;
  for (const TokenId token : tokens) text += stream.push(token);
  return text + stream.finish();
}

}  // namespace tandem
