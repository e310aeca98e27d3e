// Inkling's messages: <|message_model|>, a token for the kind of content, and the body up to
// <|end_message|>. A call has its tool's name before that token, and {"name": ..., "args": ...} as
// its body.

#include "text/reply/call_format.h"
#include "text/reply/reasoning.h"

namespace tandem {
namespace {

constexpr std::string_view kInklingStart = "<|message_model|>";
constexpr std::string_view kInklingThinking = "<|content_thinking|>";
constexpr std::string_view kInklingText = "<|content_text|>";
constexpr std::string_view kInklingCall = "<|content_invoke_tool_json|>";
constexpr std::string_view kInklingEnd = "<|end_message|>";

std::optional<MessageHeader> read_inkling(reply::Cursor& text, const ToolSet* tools) {
  constexpr std::size_t kLongestName = 256;
  text.rest = reply::without_leading_blanks(text.rest);
  const std::size_t name_size = text.rest.substr(0, kLongestName).find_first_of(" \t\r\n<");
  text.starved |= name_size == text.rest.npos && text.rest.size() < kLongestName;
  if (name_size == text.rest.npos) return std::nullopt;
  text.rest.remove_prefix(name_size);

  if (text.take(kInklingThinking)) return MessageHeader{.is_reasoning = true};
  if (text.take(kInklingText)) return MessageHeader{};
  if (!text.take(kInklingCall)) return std::nullopt;
  if (tools == nullptr) return MessageHeader{};
  const std::string_view body = text.rest;
  MessageHeader header{.call = reply::read_call_object(text)};
  if (!header.call) text.rest = body;
  return header;
}

}  // namespace

const ReasoningFormat& reasoning_formats::inkling() {
  static const ReasoningFormat format{.signs = call_formats::inkling().signs,
                                      .tags = {.open = std::string(kInklingThinking),
                                               .close = std::string(kInklingEnd),
                                               .before_close = "",
                                               .after_close = std::string(kInklingStart)}};
  return format;
}

const CallFormat& call_formats::inkling() {
  static const CallFormat format{
      .signs = {kInklingStart, kInklingText, kInklingCall},
      .syntax = {.before_name = std::string(kInklingCall) + R"({"name":")",
                 .after_name = R"(","args":)",
                 .after_arguments = "}" + std::string(kInklingEnd),
                 .between_calls = std::string(kInklingStart)},
      .headers = {R"({name}<|content_invoke_tool_json|>{"name":"{name}","args":)",
                  R"(<|content_invoke_tool_json|>{"name":"{name}","args":)"},
      .tokens = {kInklingStart, kInklingThinking, kInklingText, kInklingCall, kInklingEnd},
      .stops = {"<|content_model_end_sampling|>"},
      .channels = Channels{.start = kInklingStart,
                           .end = kInklingEnd,
                           .behind_end = {kInklingStart},
                           .answer_header = kInklingText,
                           .after_answer = kInklingEnd,
                           .preamble_header = kInklingText,
                           .read_header = read_inkling},
      .numbers_calls = true};
  return format;
}

}  // namespace tandem
