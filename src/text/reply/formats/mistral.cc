// [TOOL_CALLS][{"name": ..., "arguments": ...}], or in later models [TOOL_CALLS]NAME[ARGS]{...}.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kMistralCalls = "[TOOL_CALLS]";
constexpr std::string_view kMistralArguments = "[ARGS]";

std::optional<reply::CallHeader> read_mistral(reply::Cursor& text, const ToolSet& /*tools*/) {
  text.take(kMistralCalls);
  if (text.take("[") || text.sees("{")) return reply::read_call_object(text);
  return reply::header_before_json(text.take_name(kMistralArguments), text);
}

}  // namespace

const CallFormat& mistral() {
  static const CallFormat format{.signs = {kMistralCalls},
                                 .syntax = {.before_calls = std::string(kMistralCalls) + "[",
                                            .before_name = R"({"name": ")",
                                            .after_name = R"(", "arguments": )",
                                            .after_arguments = "}",
                                            .between_calls = ", ",
                                            .after_calls = "]"},
                                 .tokens = {kMistralCalls, kMistralArguments},
                                 .openers = {kMistralCalls},
                                 .further_openers = {kMistralCalls, "{"},
                                 .fillers = {",", "]"},
                                 .read_header = read_mistral};
  return format;
}

const CallFormat& mistral_named() {
  static const CallFormat format = [] {
    CallFormat named = mistral();
    named.signs.push_back(kMistralArguments);
    named.syntax = {.before_name = std::string(kMistralCalls),
                    .after_name = std::string(kMistralArguments)};
    return named;
  }();
  return format;
}

}  // namespace tandem::call_formats
