#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "text/reply/call_format.h"
#include "text/reply/delimited_arguments.h"
#include "text/reply/json_mender.h"
#include "text/reply/reasoning.h"

namespace tandem {
namespace reply {
class TrailingCalls;
}  // namespace reply

// What a reply may hold besides its answer.
struct ReplyForm {
  Thinking thinking = Thinking::kNever;
  std::shared_ptr<const ToolSet> tools;  // without them there are no calls
  const CallFormat* format = &call_formats::hermes();
  bool parallel_calls = true;      // else those after the first are dropped
  bool calls_follow_prose = true;  // else all behind the start of an answer is its text
  // Takes calls with missing tags, or at the end of the reasoning. Under a grammar those are text
  // that was never checked as a call.
  bool recovers_calls = true;
  const ReasoningFormat* reasoning = &reasoning_formats::think();
};

struct CallPart {
  int index = 0;
  std::string name;  // only in a call's first part
  std::string arguments;
};

// What some text adds to a reply.
struct ReplyPart {
  std::string reasoning;
  std::string text;
  std::vector<CallPart> calls;

  void append(const CallPart& more);
};

// Splits a reply into reasoning, answer and tool calls as it arrives. The result does not depend on
// how the text is cut into pieces. Markup that turns out to be no call stays in the answer.
class ReplyParser {
 public:
  explicit ReplyParser(ReplyForm form);
  ReplyParser(ReplyParser&&) noexcept;
  ReplyParser& operator=(ReplyParser&&) noexcept;
  ~ReplyParser();

  // Takes whole UTF-8 characters.
  void push(std::string_view text, ReplyPart& out);
  // If the reply was `cut` short, a call that has not got to its arguments is dropped.
  void finish(bool cut, ReplyPart& out);
  // There are some, and the last is whole.
  bool made_calls() const { return calls_ > 0 && !in_arguments_; }

 private:
  // Each takes what it can, and returns whether to go on.
  using State = bool (ReplyParser::*)();
  bool read_start();
  bool read_reasoning();
  bool read_after_reasoning();
  bool read_prose();
  bool read_header();
  bool read_json_arguments();
  bool read_rest_of_object();
  bool read_delimited_arguments();
  bool read_xml_parameter();
  bool read_xml_value();
  bool read_after_call();
  bool read_message_header();
  bool read_message_body();

  struct Key {
    std::string name;
    std::optional<bool> is_string;  // if the tag says
  };

  bool enter(State state);
  bool enter_message(bool is_reasoning);
  bool begin_call(const reply::CallHeader& header);
  void run(ReplyPart& out);
  std::string_view take(std::size_t size);
  void take_up_to(const reply::Cursor& cursor) { rest_ = cursor.rest; }
  bool waits_for(const reply::Cursor& cursor) const { return cursor.starved && !ended_; }
  void add_text(std::string_view text, std::string& out);
  void add_to_message(std::string_view text);
  void add_to_call(CallPart part);
  void add_reasoning(std::size_t size, bool is_last);
  void release_trailing_calls();
  void recover_trailing_calls();
  std::optional<Key> take_key(reply::Cursor& cursor) const;
  bool sees_value_end(reply::Cursor& cursor) const;
  bool recovers_calls() const { return form_.tools && form_.recovers_calls; }
  bool reopens_reasoning() const { return form_.reasoning->reopens && form_.calls_follow_prose; }

  ReplyForm form_;
  CallFormat::Markers openers_;
  CallFormat::Markers prose_ends_;
  State state_ = &ReplyParser::read_start;
  std::string pending_;
  std::size_t awaited_size_ = 0;  // of pending_, before it is read again
  std::string_view rest_;         // of pending_, while it runs
  ReplyPart* out_ = nullptr;
  bool ended_ = false;
  bool cut_ = false;

  // Blanks around markup belong to nobody.
  bool skips_blanks_ = false;
  std::string blanks_;
  bool has_prose_ = false;

  bool in_reasoning_message_ = false;
  bool has_reasoning_ = false;
  bool starts_paragraph_ = false;

  std::unique_ptr<reply::TrailingCalls> trailing_;
  int calls_ = 0;
  bool in_arguments_ = false;
  reply::CallHeader header_;
  reply::JsonScanner scanner_;
  reply::JsonMender mender_;
  reply::DelimitedArguments delimited_;
  std::set<std::string> keys_;  // of XML arguments so far
  ParameterType type_;
  std::string value_;
};

}  // namespace tandem
