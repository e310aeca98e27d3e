// <tool_call>[{"name": ..., "arguments": ...}], as Granite 3.1 writes it. No marker closes the
// list. The model tends to put the arguments first, and then sometimes forgets the name.
//
// Its template asks for the token <|tool_call|> instead, which is read too. But shown that token in
// an earlier turn, the model leaves the marker off its next call.

#include "text/reply/call_format.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kGraniteToken = "<|tool_call|>";
constexpr std::string_view kGraniteTag = "<tool_call>";

std::optional<reply::CallHeader> read_granite(reply::Cursor& text, const ToolSet& tools) {
  if (!text.take(kGraniteToken)) text.take(kGraniteTag);
  text.take("[");
  return reply::read_call_object(text, {.nameless_among = &tools});
}

}  // namespace

const CallFormat& granite() {
  static const CallFormat format{.signs = {kGraniteToken, "<|start_of_role|>"},
                                 .syntax = {.before_calls = std::string(kGraniteTag) + "[",
                                            .before_name = R"({"name": ")",
                                            .after_name = R"(", "arguments": )",
                                            .after_arguments = "}",
                                            .between_calls = ", ",
                                            .after_calls = "]"},
                                 .other_before_calls = std::string(kGraniteToken) + "[",
                                 .tokens = {kGraniteToken},
                                 .openers = {kGraniteToken, kGraniteTag},
                                 .further_openers = {kGraniteToken, kGraniteTag, "{"},
                                 .fillers = {",", "]", "</tool_call>"},
                                 .read_header = read_granite,
                                 .reads_tool_turns = true};
  return format;
}

}  // namespace tandem::call_formats
