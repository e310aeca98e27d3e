#include "api/text_stream.h"

#include <algorithm>

#include "text/utf8.h"

namespace tandem {

TextStream::TextStream(const Tokenizer& tokenizer, const TextOptions& options)
    : detokenizer_(tokenizer, options.detokenizer),
      stops_(options.stop),
      include_stop_(options.include_stop),
      parser_(options.reply),
      endings_(options.endings) {
  std::erase(endings_, "");
  if (options.spell_tokens) {
    speller_.emplace(tokenizer, DetokenizerOptions{false, options.detokenizer.starts_text});
  }
}

TextDelta TextStream::push(Event event) {
  TextDelta delta;
  const bool has_stop_token = event.finish == FinishReason::kStopToken;
  for (ScoredToken& scored : event.tokens) {
    const TokenId token = scored.token;
    const bool is_stop_token = has_stop_token && &scored == &event.tokens.back();
    ++token_count_;
    delta.tokens.push_back(
        {std::move(scored), characters_, "", std::ssize(delta.tokens) < event.draft.accepted});
    if (speller_) spell(delta.tokens.back());
    if (!is_stop_token || include_stop_) add_text(detokenizer_.push(token), delta);
    if (!is_stop_token && has_ending()) finish(TextFinish::kStopString, delta);
    if (delta.finish) return delta;
  }
  if (event.finish) finish(has_stop_token ? TextFinish::kStopToken : TextFinish::kLength, delta);
  return delta;
}

void TextStream::spell(PlacedToken& token) {
  token.text = speller_->push(token.scored.token);
  if (!endings_.empty()) spelled_ += token.text;
}

bool TextStream::has_ending() const {
  return std::ranges::any_of(endings_, [&](const auto& each) { return spelled_.ends_with(each); });
}

void TextStream::finish(TextFinish reason, TextDelta& delta) {
  if (speller_ && !delta.tokens.empty()) delta.tokens.back().text += speller_->finish();
  add_text(detokenizer_.finish(), delta);
  if (delta.finish) return;
  parser_.push(stops_.finish(), delta);
  end_reply(reason, delta);
}

void TextStream::end_reply(TextFinish reason, TextDelta& delta) {
  const bool cut = reason == TextFinish::kLength;
  parser_.finish(cut, delta);
  delta.finish = !cut && parser_.made_calls() ? TextFinish::kToolCalls : reason;
}

void TextStream::add_text(std::string_view piece, TextDelta& delta) {
  characters_ += count_characters(piece);
  parser_.push(stops_.push(piece), delta);
  if (!stops_.stopped()) return;
  if (include_stop_) parser_.push(stops_.match(), delta);
  end_reply(TextFinish::kStopString, delta);
}

}  // namespace tandem
