// gpt-oss's Harmony: <|start|>assistant<|channel|>CHANNEL<|message|>...<|end|>. The channel
// `analysis` is reasoning, `final` the answer, and `commentary` a preamble. A message with
// to=functions.NAME, before or behind its channel, is a call.

#include "text/reply/call_format.h"
#include "text/reply/reasoning.h"

namespace tandem {
namespace {

constexpr std::string_view kHarmonyStart = "<|start|>assistant";
constexpr std::string_view kHarmonyChannel = "<|channel|>";
constexpr std::string_view kHarmonyConstrain = "<|constrain|>";
constexpr std::string_view kHarmonyBody = "<|message|>";
constexpr std::string_view kHarmonyEnd = "<|end|>";

// Behind the last `key`, since the model sometimes starts a header over.
std::string_view harmony_field(std::string_view header, std::string_view key) {
  const std::size_t at = header.rfind(key);
  if (at == header.npos) return {};
  header = reply::without_leading_blanks(header.substr(at + key.size()));
  return header.substr(0, header.find_first_of(" \t\r\n<"));
}

std::optional<MessageHeader> read_harmony(reply::Cursor& text, const ToolSet* tools) {
  constexpr std::size_t kLongest = 512;
  if (!text.sees(kHarmonyChannel) && !text.sees("to=") && !text.sees(kHarmonyConstrain) &&
      !text.sees(kHarmonyBody))
    return std::nullopt;
  const auto [at, marker] = reply::find_marker(text.rest.substr(0, kLongest), {&kHarmonyBody, 1});
  text.starved |= marker.empty() && text.rest.size() < kLongest;
  if (marker.empty()) return std::nullopt;
  const std::string fields = " " + std::string(text.rest.substr(0, at));
  text.rest.remove_prefix(at + marker.size());

  const std::string_view channel = harmony_field(fields, kHarmonyChannel);
  MessageHeader header{.is_reasoning = channel == "analysis"};
  std::string_view recipient = harmony_field(fields, " to=");
  if (tools == nullptr || recipient == "assistant") return header;
  constexpr std::string_view kNamespace = "functions.";
  if (recipient.starts_with(kNamespace)) recipient.remove_prefix(kNamespace.size());
  if (recipient.empty()) return header;
  // The built-in `python` takes code, which no client could be given as arguments.
  if (text.sees("{")) header.call = {std::string(recipient), reply::CallHeader::kJson};
  if (text.rest.empty()) header.call = {std::string(recipient)};
  return header;
}

}  // namespace

const ReasoningFormat& reasoning_formats::harmony() {
  static const ReasoningFormat format{.signs = call_formats::harmony().signs,
                                      .tags = {.open = "<|channel|>analysis<|message|>",
                                               .close = std::string(kHarmonyEnd),
                                               .before_close = "",
                                               .after_close = std::string(kHarmonyStart)},
                                      .efforts = {"low", "medium", "high"}};
  return format;
}

const CallFormat& call_formats::harmony() {
  static const CallFormat format{
      .signs = {kHarmonyStart, kHarmonyChannel, kHarmonyBody, "<|call|>"},
      .syntax = {.before_name = " to=functions.",
                 .after_name = "<|channel|>commentary json<|message|>"},
      .headers = {" to=functions.{name}<|channel|>commentary json<|message|>",
                  " to=functions.{name}<|channel|>commentary <|constrain|>json<|message|>",
                  "<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>",
                  "<|channel|>commentary to=functions.{name} json<|message|>",
                  "<|channel|>commentary to=functions.{name}<|message|>"},
      .tokens = {"<|start|>", kHarmonyChannel, kHarmonyConstrain, kHarmonyBody, kHarmonyEnd},
      .stops = {"<|return|>", "<|call|>"},
      .channels = Channels{.start = kHarmonyStart,
                           .end = kHarmonyEnd,
                           .behind_end = {kHarmonyStart, kHarmonyChannel},
                           .answer_header = "<|channel|>final<|message|>",
                           .preamble_header = "<|channel|>commentary<|message|>",
                           .read_header = read_harmony},
      .one_call_a_turn = true,
      .numbers_calls = true};
  return format;
}

}  // namespace tandem
