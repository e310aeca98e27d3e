// <|tool_call|>[{"name": ..., "arguments": ...}]<|/tool_call|>, for Phi-4-mini. Its template takes
// the definitions from a field of the system message, and writes no calls. The model also starts
// the list with the word `functools`, or with nothing.

#include "text/reply/call_format.h"
#include "text/reply/reasoning.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kPhiOpen = "<|tool_call|>";
constexpr std::string_view kPhiClose = "<|/tool_call|>";

std::optional<reply::CallHeader> read_phi4(reply::Cursor& text, const ToolSet& tools) {
  const bool marked = text.take(kPhiOpen) || text.take("functools");
  text.take("[");
  return reply::read_call_object(
      text, {.required_among = marked ? nullptr : &tools, .needs_arguments = !marked});
}

}  // namespace

const CallFormat& phi4() {
  static const CallFormat format{.signs = {"<|tool|>", "<|/tool|>"},
                                 .syntax = {.before_calls = std::string(kPhiOpen) + "[",
                                            .before_name = R"({"name": ")",
                                            .after_name = R"(", "arguments": )",
                                            .after_arguments = "}",
                                            .between_calls = ", ",
                                            .after_calls = "]" + std::string(kPhiClose)},
                                 .tokens = {kPhiOpen, kPhiClose},
                                 .openers = {kPhiOpen, "functools["},
                                 .further_openers = {kPhiOpen, "{"},
                                 .fillers = {",", "]", kPhiClose},
                                 .first_openers = {"[", "{"},
                                 .read_header = read_phi4,
                                 .has_tools_in_system_field = true};
  return format;
}

}  // namespace tandem::call_formats

namespace tandem::reasoning_formats {

// Phi-4-mini-reasoning writes <think>, which neither its tokenizer nor its template has.
const ReasoningFormat& phi4_mini() {
  static const ReasoningFormat format{.signs = {"Phi, an AI math expert"}};
  return format;
}

}  // namespace tandem::reasoning_formats
