#include "text/reply/call_header.h"

namespace tandem::reply {

std::optional<CallHeader> read_call_object(Cursor& text, const ToolSet* required_tools) {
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
  return text.take("}") && !header.name.empty() ? std::optional(header) : std::nullopt;
}

std::optional<CallHeader> header_before_json(std::optional<std::string_view> name, Cursor& text) {
  if (!name || !text.sees("{")) return std::nullopt;
  return CallHeader{std::string(*name), CallHeader::kJson};
}

}  // namespace tandem::reply
