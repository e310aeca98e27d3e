#include "service/reply_stream.h"

#include <algorithm>

#include "service/entropy.h"
#include "text/utf8.h"

namespace tandem {
namespace {

// Nine letters and digits, which is the only form that Mistral's templates take back.
std::string make_call_id() {
  constexpr std::string_view kDigits =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::string id;
  for (std::uint64_t bits = system_entropy(); id.size() < 9; bits /= kDigits.size())
    id += kDigits[bits % kDigits.size()];
  return id;
}

void add_part(ReplyPart part, Reply& delta) {
  Reply more{.reasoning = std::move(part.reasoning), .text = std::move(part.text)};
  for (CallPart& call : part.calls) {
    std::string id = call.name.empty() ? "" : make_call_id();
    more.calls.push_back(
        {{std::move(id), std::move(call.name), std::move(call.arguments)}, call.index});
  }
  delta.append(std::move(more));
}

}  // namespace

ReplyStream::ReplyStream(const Tokenizer& tokenizer, const TextOptions& options)
    : detokenizer_(tokenizer, options.detokenizer),
      stops_(options.stop),
      line_stops_(options.lines),
      include_stop_(options.include_stop),
      min_tokens_(options.min_tokens),
      parser_(options.reply),
      endings_(options.endings) {
  std::erase(endings_, "");
  if (options.spell_tokens) {
    speller_.emplace(tokenizer, DetokenizerOptions{false, options.detokenizer.starts_text});
  }
}

Reply ReplyStream::push(Event event) {
  Reply delta{.prompt_scores = std::move(event.prompt_scores)};
  const bool has_stop_token = event.finish == FinishReason::kStopToken;
  for (ScoredToken& scored : event.tokens) {
    const TokenId token = scored.token;
    const bool is_stop_token = has_stop_token && &scored == &event.tokens.back();
    ++token_count_;
    delta.tokens.push_back(
        {std::move(scored), characters_, "", std::ssize(delta.tokens) < event.draft.accepted});
    if (speller_) spell(delta.tokens.back());
    if (!is_stop_token || include_stop_) add_text(detokenizer_.push(token, is_stop_token), delta);
    if (!is_stop_token && has_ending()) finish(ReplyEnd::kStopString, delta);
    if (delta.end) return delta;
  }
  if (event.finish) finish(has_stop_token ? ReplyEnd::kStopToken : ReplyEnd::kLength, delta);
  return delta;
}

void ReplyStream::spell(ReplyToken& token) {
  token.text = speller_->push(token.scored.token);
  if (!endings_.empty()) spelled_ += token.text;
}

bool ReplyStream::has_ending() const {
  return std::ranges::any_of(endings_, [&](const auto& each) { return spelled_.ends_with(each); });
}

void ReplyStream::finish(ReplyEnd reason, Reply& delta) {
  if (speller_ && !delta.tokens.empty()) delta.tokens.back().text += speller_->finish();
  add_text(detokenizer_.finish(), delta);
  if (delta.end) return;
  parse(stops_.finish(), delta);
  end_reply(reason, delta);
}

void ReplyStream::end_reply(ReplyEnd reason, Reply& delta) {
  const bool cut = reason == ReplyEnd::kLength;
  ReplyPart part;
  parser_.finish(cut, part);
  add_part(std::move(part), delta);
  delta.end = !cut && parser_.made_calls() ? ReplyEnd::kToolCalls : reason;
}

void ReplyStream::parse(std::string_view text, Reply& delta) {
  ReplyPart part;
  parser_.push(text, part);
  add_part(std::move(part), delta);
}

void ReplyStream::add_text(std::string_view piece, Reply& delta) {
  characters_ += count_characters(piece);
  if (token_count_ <= min_tokens_) return parse(piece, delta);
  parse(stops_.push(line_stops_.push(piece)), delta);
  if (stops_.stopped()) {
    if (include_stop_) parse(stops_.match(), delta);
    end_reply(ReplyEnd::kStopString, delta);
    if (delta.end == ReplyEnd::kStopString) delta.stop_string = stops_.match();
  } else if (line_stops_.stopped()) {
    parse(stops_.finish(), delta);
    end_reply(ReplyEnd::kLength, delta);
  }
}

}  // namespace tandem
