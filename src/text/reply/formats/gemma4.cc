// <|tool_call>call:NAME{city:<|"|>Oslo<|"|>,n:3}<tool_call|>, and reasoning in a thought channel,
// as Gemma 4 writes them. Results stay inside the model's turn, so a reply stops where one is due.

#include "text/reply/call_format.h"
#include "text/reply/reasoning.h"

namespace tandem {
namespace {

constexpr std::string_view kGemmaOpen = "<|tool_call>";
constexpr std::string_view kGemmaClose = "<tool_call|>";
constexpr std::string_view kGemmaQuote = R"(<|"|>)";
constexpr std::string_view kGemmaResult = "<|tool_response>";

std::optional<reply::CallHeader> read_gemma4(reply::Cursor& text, const ToolSet& /*tools*/) {
  if (!text.take(kGemmaOpen) || !text.take("call:")) return std::nullopt;
  const auto name = text.take_name("{");
  if (!name) return std::nullopt;
  text.rest = {text.rest.data() - 1, text.rest.size() + 1};  // the brace is the arguments'
  return reply::CallHeader{std::string(*name), reply::CallHeader::kDelimited};
}

}  // namespace

const ReasoningFormat& reasoning_formats::gemma4() {
  static const ReasoningFormat format{.signs = {"<|channel>", "<channel|>"},
                                      .tags = {.open = "<|channel>thought", .close = "<channel|>"},
                                      .tokens = {"<|channel>", "<channel|>"},
                                      .reopens = true};
  return format;
}

const CallFormat& call_formats::gemma4() {
  static const CallFormat format{.signs = {kGemmaOpen, kGemmaQuote},
                                 .syntax = {.before_name = std::string(kGemmaOpen) + "call:",
                                            .after_arguments = std::string(kGemmaClose)},
                                 .tokens = {kGemmaOpen, kGemmaClose, kGemmaQuote},
                                 .stops = {kGemmaResult, "<turn|>"},
                                 .openers = {kGemmaOpen},
                                 .further_openers = {kGemmaOpen},
                                 .fillers = {kGemmaClose, kGemmaResult, "}"},
                                 .read_header = read_gemma4,
                                 .string_delimiter = kGemmaQuote,
                                 .numbers_calls = true};
  return format;
}

}  // namespace tandem
