#include "api/text_stream.h"

#include "text/utf8.h"

namespace tandem {

TextStream::TextStream(const Tokenizer& tokenizer, const TextOptions& options)
    : detokenizer_(tokenizer, options.detokenizer),
      stops_(options.stop),
      include_stop_(options.include_stop) {}

TextDelta TextStream::push(Event event) {
  TextDelta delta;
  const bool has_stop_token = event.finish == FinishReason::kStopToken;
  for (ScoredToken& scored : event.tokens) {
    const TokenId token = scored.token;
    const bool is_stop_token = has_stop_token && &scored == &event.tokens.back();
    ++token_count_;
    delta.tokens.push_back({std::move(scored), characters_});
    if (!is_stop_token || include_stop_) add_text(detokenizer_.push(token), delta);
    if (delta.finish) return delta;
  }
  if (!event.finish) return delta;
  add_text(detokenizer_.finish(), delta);
  if (delta.finish) return delta;
  delta.text += stops_.finish();
  delta.finish = has_stop_token ? TextFinish::kStopToken : TextFinish::kLength;
  return delta;
}

void TextStream::add_text(std::string_view piece, TextDelta& delta) {
  characters_ += count_characters(piece);
  delta.text += stops_.push(piece);
  if (!stops_.stopped()) return;
  if (include_stop_) delta.text += stops_.match();
  delta.finish = TextFinish::kStopString;
}

}  // namespace tandem
