#include "text/reply/reply_parser.h"

#include <utility>

namespace tandem {

using reply::CallHeader;
using reply::Cursor;

void ReplyPart::append(const CallPart& more) {
  if (calls.empty() || calls.back().index != more.index) return calls.push_back(more);
  calls.back().arguments += more.arguments;
}

void ReplyParser::push(std::string_view text, ReplyPart& out) {
  pending_ += text;
  run(out);
}

void ReplyParser::finish(bool cut, ReplyPart& out) {
  ended_ = true;
  cut_ = cut;
  run(out);
  if (state_ == &ReplyParser::read_prose) out.text += blanks_;
}

void ReplyParser::run(ReplyPart& out) {
  out_ = &out;
  rest_ = pending_;
  while ((this->*state_)()) {
  }
  pending_.erase(0, pending_.size() - rest_.size());
}

bool ReplyParser::enter(State state) {
  state_ = state;
  return true;
}

std::string_view ReplyParser::take(std::size_t size) {
  const std::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(taken.size());
  return taken;
}

// Holds blanks at its end back, while markup may follow.
void ReplyParser::add_text(std::string_view text, std::string& out) {
  if (skips_blanks_) text = reply::without_leading_blanks(text);
  const bool holds = form_.tools || state_ == &ReplyParser::read_reasoning;
  const std::string_view body = holds ? reply::without_trailing_blanks(text) : text;
  if (!body.empty()) {
    out.append(std::exchange(blanks_, {})).append(body);
    skips_blanks_ = false;
    has_prose_ |= &out == &out_->text;
  }
  blanks_ += text.substr(body.size());
}

void ReplyParser::add_to_call(CallPart part) {
  part.index = calls_ - 1;
  part.arguments = mender_.mend(part.arguments);
  if (part.name.empty() && part.arguments.empty()) return;
  if (form_.parallel_calls || part.index == 0) out_->append(part);
}

bool ReplyParser::read_start() {
  if (form_.thinking == Thinking::kNever) return enter(&ReplyParser::read_prose);
  Cursor cursor{rest_};
  const bool opens = cursor.take(kThinkOpen);
  if (waits_for(cursor)) return false;
  if (!opens && form_.thinking != Thinking::kOpen) return enter(&ReplyParser::read_prose);
  take_up_to(cursor);
  skips_blanks_ = true;
  return enter(&ReplyParser::read_reasoning);
}

bool ReplyParser::read_reasoning() {
  const auto [at, marker] = reply::find_marker(rest_, {&kThinkClose, 1});
  add_text(take(ended_ && marker.empty() ? rest_.size() : at), out_->reasoning);
  if (marker.empty()) return false;
  take(marker.size());
  blanks_.clear();
  skips_blanks_ = true;
  return enter(&ReplyParser::read_prose);
}

bool ReplyParser::read_prose() {
  const auto may_call = [&] { return form_.tools && (form_.calls_follow_prose || !has_prose_); };
  const auto [at, marker] = reply::find_marker(rest_, form_.format->openers);
  add_text(take(at), out_->text);
  if (may_call() && !marker.empty()) return enter(&ReplyParser::read_header);
  if (ended_ || !may_call()) add_text(take(rest_.size()), out_->text);
  return false;
}

bool ReplyParser::read_header() {
  Cursor cursor{rest_};
  const auto header = form_.format->read_header(cursor, *form_.tools);
  if (waits_for(cursor)) return false;
  // A bracket alone may as well be prose.
  const bool begun = calls_ > 0 || rest_.size() > std::string_view(R"({"name)").size();
  if (cursor.starved && cut_ && begun) {
    in_arguments_ = true;
    return false;
  }
  if (!header || cursor.starved) {
    // Every marker starts with a character of one byte.
    add_text(take(1), out_->text);
    return enter(&ReplyParser::read_prose);
  }
  take_up_to(cursor);
  header_ = *header;
  blanks_ = has_prose_ ? "\n" : "";  // in case more prose follows
  ++calls_;
  mender_ = {};
  in_arguments_ = header_.arguments != CallHeader::kGiven;
  add_to_call({.name = header_.name, .arguments = in_arguments_ ? "" : header_.given});
  scanner_ = reply::JsonScanner();
  parameters_ = 0;
  if (!in_arguments_) return enter(&ReplyParser::read_after_call);
  return enter(header_.arguments == CallHeader::kXml ? &ReplyParser::read_xml_parameter
                                                     : &ReplyParser::read_json_arguments);
}

bool ReplyParser::read_json_arguments() {
  add_to_call({.arguments = std::string(take(scanner_.take(rest_)))});
  if (!scanner_.ended()) return false;
  in_arguments_ = false;
  scanner_ = reply::JsonScanner(1);
  return enter(header_.arguments == CallHeader::kJsonMember ? &ReplyParser::read_rest_of_object
                                                            : &ReplyParser::read_after_call);
}

bool ReplyParser::read_rest_of_object() {
  take(scanner_.take(rest_));
  return scanner_.ended() && enter(&ReplyParser::read_after_call);
}

bool ReplyParser::read_xml_parameter() {
  Cursor cursor{rest_};
  const auto key = cursor.take("<parameter=") ? cursor.take_name(">") : std::nullopt;
  // A value is set off by one line break at each end.
  cursor.starved |= key && cursor.rest.empty();
  if (cursor.starved && (!ended_ || cut_)) return false;
  if (!key) {
    add_to_call({.arguments = parameters_ == 0 ? "{}" : "}"});
    in_arguments_ = false;
    return enter(&ReplyParser::read_after_call);
  }
  if (cursor.rest.starts_with('\n')) cursor.rest.remove_prefix(1);
  take_up_to(cursor);
  type_ = form_.tools->type_of(header_.name, std::string(*key));
  add_to_call({.arguments = (parameters_++ == 0 ? "{" : ",") + to_json_string(*key) +
                            (type_.is_free_text() ? ":\"" : ":")});
  return enter(&ReplyParser::read_xml_value);
}

bool ReplyParser::read_xml_value() {
  constexpr std::string_view kEnds[] = {"\n</parameter>", "</parameter>",
                                        "\n</function>\n</tool_call>"};
  const auto [at, marker] = reply::find_marker(rest_, kEnds);
  value_ += take(at);
  if (type_.is_free_text()) {
    const std::string quoted = to_json_string(std::exchange(value_, {}));
    add_to_call({.arguments = quoted.substr(1, quoted.size() - 2)});
  }
  if (marker.empty()) return false;
  if (marker != kEnds[2]) take(marker.size());
  add_to_call(
      {.arguments = type_.is_free_text() ? "\"" : type_.to_json(std::exchange(value_, {}))});
  return enter(&ReplyParser::read_xml_parameter);
}

bool ReplyParser::read_after_call() {
  const CallFormat& format = *form_.format;
  Cursor cursor{rest_};
  const bool filler =
      std::ranges::any_of(format.fillers, [&](auto each) { return cursor.take(each); });
  const bool call = !filler && std::ranges::any_of(format.further_openers,
                                                   [&](auto each) { return cursor.sees(each); });
  if (cursor.starved) return false;
  take_up_to(cursor);
  return filler || enter(call ? &ReplyParser::read_header : &ReplyParser::read_prose);
}

}  // namespace tandem
