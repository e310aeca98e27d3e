// <|tool_call|>[{"name": ..., "arguments": ...}], as Granite 3 writes it. Nothing closes the list.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kGraniteToken = "<|tool_call|>";
constexpr std::string_view kGraniteTag = "<tool_call>";  // Granite 3.1 also writes this, as text

std::optional<reply::CallHeader> read_granite(reply::Cursor& text, const ToolSet& /*tools*/) {
  if (!text.take(kGraniteToken)) text.take(kGraniteTag);
  text.take("[");
  return reply::read_call_object(text);
}

}  // namespace

const CallFormat& granite() {
  static const CallFormat format{.signs = {kGraniteToken, "<|start_of_role|>"},
                                 .syntax = {.before_calls = std::string(kGraniteToken) + "[",
                                            .before_name = R"({"name": ")",
                                            .after_name = R"(", "arguments": )",
                                            .after_arguments = "}",
                                            .between_calls = ", ",
                                            .after_calls = "]"},
                                 .tokens = {kGraniteToken},
                                 .openers = {kGraniteToken, kGraniteTag},
                                 .further_openers = {kGraniteToken, kGraniteTag, "{"},
                                 .fillers = {",", "]", "</tool_call>"},
                                 .read_header = read_granite,
                                 .reads_tool_turns = true};
  return format;
}

}  // namespace tandem::call_formats
