#include "text/reply/call_header.h"

namespace tandem::reply {

std::optional<CallHeader> read_call_object(Cursor& text, CallNaming naming) {
  if (!text.take("{")) return std::nullopt;
  CallHeader header;
  bool has_arguments = false;
  do {
    const std::string key = text.sees("\"") ? from_json_string(text.take_json()) : "";
    if (!text.take(":")) return std::nullopt;
    if (key == "name") {
      header.name = from_json_string(text.take_json());
      if (naming.required_among != nullptr && !naming.required_among->has(header.name))
        return std::nullopt;
    } else if (key == "arguments" || key == "parameters") {
      if (!header.name.empty() && text.sees("{"))
        return CallHeader{header.name, CallHeader::kJsonMember};
      has_arguments = true;
      const std::string_view value = text.take_json();
      // Some models write them as a string, as the API does.
      if (value != "null" && value != R"("")")
        header.given = value.starts_with('"') ? from_json_string(value) : value;
    } else if (naming.required_among != nullptr && key != "type") {
      return std::nullopt;
    } else {
      text.take_json();
    }
  } while (text.take(","));
  if (!text.take("}")) return std::nullopt;
  if (header.name.empty() && has_arguments && naming.nameless_among != nullptr)
    header.name = naming.nameless_among->only_tool_taking(header.given);
  return header.name.empty() ? std::nullopt : std::optional(header);
}

std::optional<CallHeader> header_before_json(std::optional<std::string_view> name, Cursor& text) {
  if (!name || !text.sees("{")) return std::nullopt;
  return CallHeader{std::string(*name), CallHeader::kJson};
}

}  // namespace tandem::reply
