// <|tool_call_begin|>functions.NAME:INDEX<|tool_call_argument_begin|>{...}<|tool_call_end|>, in a
// section, as Kimi K2 writes it. Only the id holds the name, and the template prints ids as they
// come, so earlier calls need ids of that form.

#include "text/reply/call_format.h"
#include "text/reply/markup.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kKimiSectionBegin = "<|tool_calls_section_begin|>";
constexpr std::string_view kKimiSectionEnd = "<|tool_calls_section_end|>";
constexpr std::string_view kKimiBegin = "<|tool_call_begin|>";
constexpr std::string_view kKimiArguments = "<|tool_call_argument_begin|>";
constexpr std::string_view kKimiEnd = "<|tool_call_end|>";

std::optional<reply::CallHeader> read_kimi(reply::Cursor& text, const ToolSet& /*tools*/) {
  text.take(kKimiSectionBegin);
  text.take(kKimiBegin);
  text.take("functions.");
  auto name = text.take_name(kKimiArguments);
  if (!name) return std::nullopt;
  const std::size_t colon = name->rfind(':');
  if (colon > 0 && colon != name->npos && reply::is_number(name->substr(colon + 1)))
    name = name->substr(0, colon);
  return reply::header_before_json(name, text);
}

}  // namespace

const CallFormat& kimi() {
  static const CallFormat format{
      .signs = {kKimiSectionBegin, kKimiArguments},
      .syntax = {.before_calls = std::string(kKimiSectionBegin),
                 .before_name = std::string(kKimiBegin) + "functions.",
                 .after_name = ":0" + std::string(kKimiArguments),
                 .after_arguments = std::string(kKimiEnd),
                 .after_calls = std::string(kKimiSectionEnd)},
      .headers = {"<|tool_call_begin|>functions.{name}:{id}<|tool_call_argument_begin|>"},
      .id_pattern = "[0-9]{1,6}",
      .tokens = {kKimiSectionBegin, kKimiSectionEnd, kKimiBegin, kKimiArguments, kKimiEnd},
      .openers = {kKimiSectionBegin, kKimiBegin},
      .further_openers = {kKimiSectionBegin, kKimiBegin},
      .fillers = {kKimiEnd, kKimiSectionEnd},
      .read_header = read_kimi,
      .numbers_calls = true};
  return format;
}

}  // namespace tandem::call_formats
