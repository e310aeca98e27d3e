// <tool_call>{"name": ..., "arguments": ...}</tool_call>, as Qwen2.5, Qwen3 and SmolLM3 write it.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kHermesOpen = "<tool_call>";
constexpr std::string_view kHermesClose = "</tool_call>";

// Qwen's models mix this form up with their XML, so both are read.
std::optional<reply::CallHeader> read_hermes(reply::Cursor& text, const ToolSet& /*tools*/) {
  text.take(kHermesOpen);
  if (!text.take("<function=")) return reply::read_call_object(text);
  const auto name = text.take_name(">");
  if (!name) return std::nullopt;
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
                                 .fillers = {kHermesClose, "</function>", "}"},
                                 .read_header = read_hermes};
  return format;
}

}  // namespace tandem::call_formats
