// A name, a separator and the arguments, between markers. R1 and V3 put the arguments in a code
// block, and V3.1 does not.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kCallsBegin = "<｜tool▁calls▁begin｜>";
constexpr std::string_view kCallsEnd = "<｜tool▁calls▁end｜>";
constexpr std::string_view kCallBegin = "<｜tool▁call▁begin｜>";
constexpr std::string_view kCallEnd = "<｜tool▁call▁end｜>";
constexpr std::string_view kToolSeparator = "<｜tool▁sep｜>";

std::optional<reply::CallHeader> read_deepseek(reply::Cursor& text, const ToolSet& /*tools*/) {
  text.take(kCallsBegin);
  text.take(kCallBegin);
  auto name = text.take_name(kToolSeparator);
  if (name == "function" && !text.sees("{")) {
    name = text.take_name("\n");
    if (text.take("```")) text.take("json");
  }
  return reply::header_before_json(name, text);
}

}  // namespace

const CallFormat& deepseek() {
  static const CallFormat format{
      .signs = {kCallsBegin},
      .syntax = {.before_calls = std::string(kCallsBegin),
                 .before_name = std::string(kCallBegin),
                 .after_name = std::string(kToolSeparator),
                 .after_arguments = std::string(kCallEnd),
                 .after_calls = std::string(kCallsEnd)},
      .tokens = {kCallsBegin, kCallsEnd, kCallBegin, kCallEnd, kToolSeparator},
      .openers = {kCallsBegin, kCallBegin},
      .further_openers = {kCallsBegin, kCallBegin},
      .fillers = {"```", kCallEnd, kCallsEnd},
      .read_header = read_deepseek};
  return format;
}

const CallFormat& deepseek_fenced() {
  static const CallFormat format = [] {
    CallFormat fenced = deepseek();
    fenced.signs.emplace_back("```json");
    fenced.syntax.before_name.append("function").append(kToolSeparator);
    fenced.syntax.after_name = "\n```json\n";
    fenced.syntax.after_arguments.insert(0, "\n```");
    fenced.syntax.between_calls = "\n";
    return fenced;
  }();
  return format;
}

}  // namespace tandem::call_formats
