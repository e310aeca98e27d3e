#include "text/reply/reply_parser.h"

#include <utility>

#include "text/reply/markup.h"
#include "text/reply/trailing_calls.h"
#include "text/utf8.h"

namespace tandem {

using reply::CallHeader;
using reply::Cursor;

void ReplyPart::append(const CallPart& more) {
  if (calls.empty() || calls.back().index != more.index) return calls.push_back(more);
  calls.back().arguments += more.arguments;
}

ReplyParser::ReplyParser(ReplyForm form) : form_(std::move(form)), openers_(form_.format->openers) {
  const CallFormat::Markers& inner = form_.format->inner_openers;
  if (recovers_calls()) openers_.insert(openers_.end(), inner.begin(), inner.end());
  if (form_.tools) prose_ends_ = openers_;
  const ReasoningTags& tags = form_.reasoning->tags;
  if (reopens_reasoning()) prose_ends_.insert(prose_ends_.end(), {tags.open, tags.close});
}

ReplyParser::ReplyParser(ReplyParser&&) noexcept = default;
ReplyParser& ReplyParser::operator=(ReplyParser&&) noexcept = default;
ReplyParser::~ReplyParser() = default;

void ReplyParser::push(std::string_view text, ReplyPart& out) {
  pending_ += text;
  if (pending_.size() < awaited_size_) return;
  run(out);
  // What is undecided is read again from its start, and a header can hold all of the arguments.
  // Waiting until it has grown by a share keeps the time linear.
  constexpr std::size_t kAlwaysRead = 256;
  awaited_size_ = pending_.size() > kAlwaysRead ? pending_.size() + pending_.size() / 8 : 0;
}

void ReplyParser::finish(bool cut, ReplyPart& out) {
  run(out);
  ended_ = true;
  cut_ = cut;
  run(out);
  if (trailing_) recover_trailing_calls();
  if (in_arguments_ && calls_ > 0) add_to_call({.arguments = mender_.finish()});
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
  const bool holds = form_.tools || &out == &out_->reasoning;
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
  if (part.name.empty() && part.arguments.empty()) return;
  if (form_.parallel_calls || part.index == 0) out_->append(part);
}

bool ReplyParser::read_start() {
  if (form_.format->channels) {
    return form_.thinking == Thinking::kMayOpen ? enter(&ReplyParser::read_message_header)
                                                : enter_message(form_.thinking == Thinking::kOpen);
  }
  if (form_.thinking == Thinking::kNever) return enter(&ReplyParser::read_prose);
  Cursor cursor{rest_};
  const bool opens = cursor.take(form_.reasoning->tags.open);
  if (waits_for(cursor)) return false;
  if (!opens && form_.thinking != Thinking::kOpen) return enter(&ReplyParser::read_prose);
  take_up_to(cursor);
  skips_blanks_ = true;
  return enter(&ReplyParser::read_reasoning);
}

// Takes `size` bytes, but for the start of an opener at their end.
void ReplyParser::add_reasoning(std::size_t size, bool is_last) {
  if (!recovers_calls()) return add_text(take(size), out_->reasoning);
  const std::size_t behind = rest_.size() - size;
  while (rest_.size() > behind) {
    const std::string_view text = rest_.substr(0, rest_.size() - behind);
    if (trailing_) {
      take(trailing_->take(text));
      if (trailing_->is_prose()) release_trailing_calls();
      continue;
    }
    const auto [at, opener] = reply::find_marker(text, openers_);
    add_text(take(is_last && opener.empty() ? text.size() : at), out_->reasoning);
    if (opener.empty()) return;
    trailing_ = std::make_unique<reply::TrailingCalls>(form_);
  }
}

void ReplyParser::release_trailing_calls() {
  if (trailing_) add_text(std::exchange(trailing_, nullptr)->text(), out_->reasoning);
}

void ReplyParser::recover_trailing_calls() {
  std::vector<CallPart> calls = cut_ ? std::vector<CallPart>() : trailing_->finish();
  if (calls.empty()) return release_trailing_calls();
  for (CallPart& call : calls) {
    ++calls_;
    add_to_call(std::move(call));
  }
}

bool ReplyParser::read_reasoning() {
  const std::string_view close = form_.reasoning->tags.close;
  const auto [at, marker] = reply::find_marker(rest_, {&close, 1});
  add_reasoning(ended_ && marker.empty() ? rest_.size() : at, ended_ || !marker.empty());
  if (marker.empty()) return false;
  take(marker.size());
  return enter(&ReplyParser::read_after_reasoning);
}

bool ReplyParser::read_after_reasoning() {
  rest_ = reply::without_leading_blanks(rest_);
  if (rest_.empty()) return false;
  release_trailing_calls();
  blanks_ = has_prose_ ? "\n" : "";
  return enter(&ReplyParser::read_prose);
}

bool ReplyParser::read_prose() {
  if (recovers_calls() && !has_prose_) {
    Cursor cursor{rest_};
    const bool opens = std::ranges::any_of(form_.format->first_openers,
                                           [&](auto each) { return cursor.sees(each); });
    if (waits_for(cursor)) return false;
    if (opens) {
      add_text(take(rest_.size() - cursor.rest.size()), out_->text);
      return enter(&ReplyParser::read_header);
    }
  }
  const auto may_call = [&] { return form_.tools && (form_.calls_follow_prose || !has_prose_); };
  const auto [at, marker] = reply::find_marker(rest_, prose_ends_);
  add_text(take(at), out_->text);
  const ReasoningTags& tags = form_.reasoning->tags;
  if (marker == tags.open || marker == tags.close) {
    take(marker.size());
    if (marker == tags.close) return true;
    blanks_.clear();
    skips_blanks_ = true;
    return enter(&ReplyParser::read_reasoning);
  }
  if (may_call() && !marker.empty()) return enter(&ReplyParser::read_header);
  if (ended_ || (!may_call() && !reopens_reasoning())) add_text(take(rest_.size()), out_->text);
  return false;
}

bool ReplyParser::read_header() {
  Cursor cursor{rest_};
  const auto header = form_.format->read_header(cursor, *form_.tools);
  if (waits_for(cursor)) return false;
  // A bracket alone may as well be prose, and so may what lacks its opener.
  const bool opened = std::ranges::any_of(form_.format->openers,
                                          [&](auto each) { return rest_.starts_with(each); });
  const bool begun = calls_ > 0 || (opened && rest_.size() > std::string_view(R"({"name)").size());
  if (cursor.starved && cut_ && begun) {
    in_arguments_ = true;
    return false;
  }
  if (!header || cursor.starved) {
    add_text(take(first_character(rest_).size), out_->text);
    return enter(&ReplyParser::read_prose);
  }
  take_up_to(cursor);
  return begin_call(*header);
}

bool ReplyParser::begin_call(const CallHeader& header) {
  header_ = header;
  blanks_ = has_prose_ ? "\n" : "";  // in case more prose follows
  ++calls_;
  mender_ = {};
  in_arguments_ = header_.arguments != CallHeader::kGiven;
  add_to_call(
      {.name = header_.name, .arguments = in_arguments_ ? "" : reply::mended_json(header_.given)});
  scanner_ = reply::JsonScanner();
  keys_.clear();
  if (!in_arguments_) return enter(&ReplyParser::read_after_call);
  if (header_.arguments == CallHeader::kDelimited) {
    delimited_ = reply::DelimitedArguments(form_.format->string_delimiter);
    return enter(&ReplyParser::read_delimited_arguments);
  }
  return enter(header_.arguments == CallHeader::kXml ? &ReplyParser::read_xml_parameter
                                                     : &ReplyParser::read_json_arguments);
}

bool ReplyParser::read_json_arguments() {
  add_to_call({.arguments = mender_.mend(take(scanner_.take(rest_)))});
  if (!scanner_.ended()) return false;
  add_to_call({.arguments = mender_.finish()});
  in_arguments_ = false;
  scanner_ = reply::JsonScanner(1);
  return enter(header_.arguments == CallHeader::kJsonMember ? &ReplyParser::read_rest_of_object
                                                            : &ReplyParser::read_after_call);
}

bool ReplyParser::read_rest_of_object() {
  take(scanner_.take(rest_));
  return scanner_.ended() && enter(&ReplyParser::read_after_call);
}

bool ReplyParser::read_delimited_arguments() {
  add_to_call({.arguments = delimited_.read(rest_, ended_)});
  in_arguments_ = !delimited_.ended();
  return !in_arguments_ && enter(&ReplyParser::read_after_call);
}

std::optional<ReplyParser::Key> ReplyParser::take_key(Cursor& cursor) const {
  const ParameterTags& tags = form_.format->tags;
  if (!reply::take_markup(cursor, tags.before_key)) return std::nullopt;
  const std::string_view end = reply::first_word(tags.after_key);
  const auto key = cursor.take_name(end);
  if (!key || !reply::take_markup(cursor, std::string_view(tags.after_key).substr(end.size())))
    return std::nullopt;
  if (tags.before_string.empty()) return Key{std::string(*key)};
  const bool is_string = cursor.take(tags.before_string);
  if (!is_string && !cursor.take(tags.before_json)) return std::nullopt;
  return Key{std::string(*key), is_string};
}

bool ReplyParser::read_xml_parameter() {
  Cursor cursor{rest_};
  const auto key = take_key(cursor);
  // Qwen sets a value off by one line break at each end.
  cursor.starved |= key && cursor.rest.empty();
  if (cursor.starved && (!ended_ || cut_)) return false;
  if (!key) {
    add_to_call({.arguments = keys_.empty() ? "{}" : "}"});
    in_arguments_ = false;
    return enter(&ReplyParser::read_after_call);
  }
  if (form_.format->tags.after_key.ends_with('\n') && cursor.rest.starts_with('\n'))
    cursor.rest.remove_prefix(1);
  take_up_to(cursor);
  type_ = form_.tools->type_of(header_.name, key->name);
  if (key->is_string) type_ = type_.told(*key->is_string);
  add_to_call({.arguments = (keys_.empty() ? "{" : ",") + to_json_string(key->name) +
                            (type_.is_free_text() ? ":\"" : ":")});
  keys_.insert(key->name);
  return enter(&ReplyParser::read_xml_value);
}

// For a value without its closing tag. It may as well talk about tags, so it only ends at a
// parameter that the call still lacks, or where the call itself plainly does.
bool ReplyParser::sees_value_end(Cursor& cursor) const {
  const CallFormat& format = *form_.format;
  if (!cursor.take(format.tags.after_all)) {
    const auto key = take_key(cursor);
    return key && !keys_.contains(key->name) && form_.tools->has_parameter(header_.name, key->name);
  }
  const auto is_next = [&](auto each) { return reply::is_marker(each) && cursor.sees(each); };
  return std::ranges::any_of(format.fillers, is_next) ||
         std::ranges::any_of(openers_, [&](auto each) { return cursor.sees(each); }) ||
         (cursor.rest.empty() && !cut_);
}

bool ReplyParser::read_xml_value() {
  const ParameterTags& tags = form_.format->tags;
  const std::string next_key = '\n' + tags.before_key;
  const std::string call_end = '\n' + tags.after_all;
  const std::string_view ends[] = {tags.after_value,
                                   reply::without_leading_blanks(tags.after_value), next_key,
                                   call_end, tags.after_all};
  const auto [at, marker] =
      reply::find_marker(rest_, std::span(ends, form_.recovers_calls ? 5 : 2));
  value_ += take(at);

  bool is_over = marker == ends[0] || marker == ends[1];
  bool goes_on = is_over;
  if (is_over) {
    take(marker.size());
  } else if (!marker.empty()) {
    Cursor cursor{rest_};
    const bool sees_end = sees_value_end(cursor);
    goes_on = !waits_for(cursor);
    is_over = goes_on && sees_end;
    if (goes_on && !is_over) value_ += take(marker.size());
  }
  if (type_.is_free_text()) {
    const std::string quoted = to_json_string(std::exchange(value_, {}));
    add_to_call({.arguments = quoted.substr(1, quoted.size() - 2)});
  }
  if (!is_over) return goes_on;
  add_to_call(
      {.arguments = type_.is_free_text() ? "\"" : type_.to_json(std::exchange(value_, {}))});
  return enter(&ReplyParser::read_xml_parameter);
}

bool ReplyParser::read_after_call() {
  const CallFormat& format = *form_.format;
  if (format.channels) return enter(&ReplyParser::read_message_header);
  Cursor cursor{rest_};
  const bool fence = header_.is_fenced && cursor.take("```");
  if (fence) header_.is_fenced = false;
  const bool filler =
      fence || std::ranges::any_of(format.fillers, [&](auto each) { return cursor.take(each); });
  const bool call = !filler && std::ranges::any_of(format.further_openers,
                                                   [&](auto each) { return cursor.sees(each); });
  if (cursor.starved) return false;
  take_up_to(cursor);
  return filler || enter(call ? &ReplyParser::read_header : &ReplyParser::read_prose);
}

}  // namespace tandem
