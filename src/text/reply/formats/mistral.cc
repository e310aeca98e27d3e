// [TOOL_CALLS][{"name": ..., "arguments": ...}], or in later models [TOOL_CALLS]NAME[ARGS]{...},
// in some with [CALL_ID] and an id behind the name. Reasoning stands in [THINK] and [/THINK].

#include "text/reply/call_format.h"
#include "text/reply/reasoning.h"

namespace tandem::call_formats {
namespace {

constexpr std::string_view kMistralCalls = "[TOOL_CALLS]";
constexpr std::string_view kMistralArguments = "[ARGS]";
constexpr std::string_view kMistralId = "[CALL_ID]";

std::optional<reply::CallHeader> read_mistral(reply::Cursor& text, const ToolSet& /*tools*/) {
  text.take(kMistralCalls);
  if (text.take("[") || text.sees("{")) return reply::read_call_object(text);
  const auto name = text.take_name(kMistralArguments);
  if (!name || name->starts_with(kMistralId)) return std::nullopt;
  return reply::header_before_json(
      reply::without_trailing_blanks(name->substr(0, name->find(kMistralId))), text);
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
                                 .tokens = {kMistralCalls, kMistralArguments, kMistralId},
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

const CallFormat& mistral_with_ids() {
  static const CallFormat format = [] {
    CallFormat with_ids = mistral_named();
    with_ids.signs.push_back(kMistralId);
    with_ids.headers = {"[TOOL_CALLS]{name}[CALL_ID]{id}[ARGS]", "[TOOL_CALLS]{name}[ARGS]"};
    with_ids.id_pattern = "[0-9A-Za-z]{9}";
    return with_ids;
  }();
  return format;
}

}  // namespace tandem::call_formats

namespace tandem::reasoning_formats {

const ReasoningFormat& mistral() {
  static const ReasoningFormat format{
      .signs = {"[THINK]", "[/THINK]"},
      .tags = {.open = "[THINK]", .close = "[/THINK]", .before_close = ""},
      .tokens = {"[THINK]", "[/THINK]"},
      .is_part_of_content = true};
  return format;
}

}  // namespace tandem::reasoning_formats
