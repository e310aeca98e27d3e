// <tool_call>{"name": ..., "arguments": ...}</tool_call>, as Qwen2.5, Qwen3 and SmolLM3 write it.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kHermesOpen = "<tool_call>";
constexpr std::string_view kHermesClose = "</tool_call>";
constexpr std::string_view kFunctionOpen = "<function=";
constexpr std::string_view kFunctionClose = "</function>";

// Qwen's models mix this form up with their XML, so both are read.
std::optional<reply::CallHeader> read_hermes(reply::Cursor& text, const ToolSet& tools) {
  const bool marked = text.take(kHermesOpen);
  if (!text.take(kFunctionOpen)) {
    return reply::read_call_object(
        text, {.required_among = marked ? nullptr : &tools, .needs_arguments = !marked});
  }
  const auto name = text.take_name(">");
  if (!name) return std::nullopt;
  if (!marked) {
    const bool goes_on = text.sees("<parameter=") || text.sees(kFunctionClose);
    if (!goes_on || !tools.has(std::string(*name))) return std::nullopt;
  }
  return reply::CallHeader{std::string(*name), reply::CallHeader::kXml};
}

}  // namespace

const CallFormat& hermes() {
  static const CallFormat format{.signs = {kHermesOpen},
                                 .syntax = {.before_name = "<tool_call>\n{\"name\": \"",
                                            .after_name = R"(", "arguments": )",
                                            .after_arguments = "}\n</tool_call>",
                                            .between_calls = "\n"},
                                 .tokens = {kHermesOpen, kHermesClose},
                                 .openers = {kHermesOpen},
                                 .further_openers = {kHermesOpen},
                                 .fillers = {kHermesClose, kFunctionClose, "}"},
                                 .inner_openers = {kFunctionOpen},
                                 .first_openers = {"{", "```"},
                                 .read_header = read_hermes};
  return format;
}

}  // namespace tandem::call_formats
