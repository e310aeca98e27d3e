// The states of a ReplyParser for replies in channels.

#include <algorithm>
#include <utility>

#include "text/reply/reply_parser.h"

namespace tandem {

bool ReplyParser::enter_message(bool is_reasoning) {
  in_reasoning_message_ = is_reasoning;
  starts_paragraph_ = is_reasoning ? has_reasoning_ : has_prose_;
  return enter(&ReplyParser::read_message_body);
}

void ReplyParser::add_to_message(std::string_view text) {
  if (text.empty()) return;
  std::string& out = in_reasoning_message_ ? out_->reasoning : out_->text;
  if (std::exchange(starts_paragraph_, false)) out += "\n\n";
  out += text;
  (in_reasoning_message_ ? has_reasoning_ : has_prose_) = true;
}

bool ReplyParser::read_message_header() {
  const Channels& channels = *form_.format->channels;
  reply::Cursor cursor{rest_};
  const bool ends = cursor.take(channels.end);
  const bool starts = cursor.take(channels.start);
  const std::string_view unread = ends || starts ? cursor.rest : rest_;
  const std::optional<MessageHeader> header = channels.read_header(cursor, form_.tools.get());
  if (cursor.starved && (!ended_ || cut_)) return false;
  rest_ = header ? cursor.rest : unread;
  if (header && header->call) return begin_call(*header->call);
  return enter_message(header && header->is_reasoning);
}

bool ReplyParser::read_message_body() {
  const Channels& channels = *form_.format->channels;
  const auto [at, marker] = reply::find_marker(rest_, {&channels.end, 1});
  add_to_message(take(ended_ && marker.empty() ? rest_.size() : at));
  if (marker.empty()) return false;

  reply::Cursor behind{rest_.substr(marker.size())};
  const bool is_last = behind.rest.empty();
  bool is_over = false;
  if (in_reasoning_message_ || form_.calls_follow_prose) {
    is_over =
        std::ranges::any_of(channels.behind_end, [&](auto each) { return behind.sees(each); });
    is_over |= behind.starved;
  } else {
    // All of an answer in a format is its text, whatever it spells.
    is_over = behind.starved = is_last && marker == channels.after_answer;
  }
  if (waits_for(behind)) return false;
  if (is_over) return enter(&ReplyParser::read_message_header);
  add_to_message(take(marker.size()));
  return true;
}

}  // namespace tandem
