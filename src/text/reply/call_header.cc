#include "text/reply/call_header.h"

#include "text/reply/markers.h"

namespace tandem::reply {
namespace {

using Header = std::optional<CallHeader>;

constexpr std::string_view kHermesStarts[] = {kCallOpen};
constexpr std::string_view kHermesFillers[] = {kCallClose, "</function>", "}"};
constexpr std::string_view kLlamaStarts[] = {kLlamaCalls, "{"};
constexpr std::string_view kLlamaFillers[] = {";", ","};
constexpr std::string_view kMistralStarts[] = {kMistralCalls, "{"};
constexpr std::string_view kMistralFillers[] = {",", "]"};
constexpr std::string_view kDeepSeekStarts[] = {kDeepSeekCallsOpen, kDeepSeekCallOpen};
constexpr std::string_view kDeepSeekFillers[] = {"```", kDeepSeekCallClose, kDeepSeekCallsClose};

// Without a marker, only the name of a tool tells a call from an answer in JSON.
Header read_object(Cursor& text, const ToolSet* required_tools) {
  if (!text.take("{")) return std::nullopt;
  CallHeader header;
  do {
    const std::string key = text.sees("\"") ? from_json_string(text.take_json()) : "";
    if (!text.take(":")) return std::nullopt;
    if (key == "name") {
      header.name = from_json_string(text.take_json());
      if (required_tools != nullptr && !required_tools->has(header.name)) return std::nullopt;
    } else if (key == "arguments" || key == "parameters") {
      if (!header.name.empty() && text.sees("{"))
        return CallHeader{header.name, CallHeader::kJsonMember};
      const std::string_view value = text.take_json();
      // Some models write them as a string, as the API does.
      if (value != "null" && value != R"("")")
        header.given = value.starts_with('"') ? from_json_string(value) : value;
    } else if (required_tools != nullptr && key != "type") {
      return std::nullopt;
    } else {
      text.take_json();
    }
  } while (text.take(","));
  return text.take("}") && !header.name.empty() ? Header(header) : std::nullopt;
}

Header named(std::optional<std::string_view> name, Cursor& text) {
  if (!name || !text.sees("{")) return std::nullopt;
  return CallHeader{std::string(*name), CallHeader::kJson};
}

Header read_tagged(Cursor& text) {
  text.take(kCallOpen);
  if (!text.take("<function=")) return read_object(text, nullptr);
  const auto name = text.take_name(">");
  return name ? Header({std::string(*name), CallHeader::kXml}) : std::nullopt;
}

Header read_llama(Cursor& text, const ToolSet& tools) {
  const bool marked = text.take(kLlamaCalls);
  return read_object(text, marked ? nullptr : &tools);
}

Header read_mistral(Cursor& text) {
  text.take(kMistralCalls);
  if (text.take("[") || text.sees("{")) return read_object(text, nullptr);
  return named(text.take_name(kMistralArguments), text);
}

Header read_deepseek(Cursor& text) {
  text.take(kDeepSeekCallsOpen);
  text.take(kDeepSeekCallOpen);
  auto name = text.take_name(kDeepSeekSeparator);
  if (name == "function" && !text.sees("{")) {
    name = text.take_name("\n");
    if (text.take("```")) text.take("json");
  }
  return named(name, text);
}

}  // namespace

CallMarkers CallMarkers::of(CallFormat format) {
  switch (format) {
    case CallFormat::kLlama:
      return {kLlamaStarts, kLlamaStarts, kLlamaFillers};
    case CallFormat::kMistral:
    case CallFormat::kMistralNamed:
      return {std::span(kMistralStarts).first(1), kMistralStarts, kMistralFillers};
    case CallFormat::kDeepSeek:
    case CallFormat::kDeepSeekFenced:
      return {kDeepSeekStarts, kDeepSeekStarts, kDeepSeekFillers};
    default:
      return {kHermesStarts, kHermesStarts, kHermesFillers};
  }
}

Header read_call_header(Cursor& text, CallFormat format, const ToolSet& tools) {
  switch (format) {
    case CallFormat::kLlama:
      return read_llama(text, tools);
    case CallFormat::kMistral:
    case CallFormat::kMistralNamed:
      return read_mistral(text);
    case CallFormat::kDeepSeek:
    case CallFormat::kDeepSeekFenced:
      return read_deepseek(text);
    default:
      return read_tagged(text);
  }
}

}  // namespace tandem::reply
