#include "text/reply/call_header.h"

#include "text/reply/json_mender.h"

namespace tandem::reply {
namespace {

std::string from_literal(std::string_view string) { return from_json_string(mended_json(string)); }

}  // namespace

std::optional<CallHeader> read_call_object(Cursor& text, CallNaming naming) {
  CallHeader header{.is_fenced = text.take("```")};
  if (header.is_fenced && !text.take("json")) text.take("python");
  if (!text.take("{")) return std::nullopt;
  bool has_arguments = false;
  do {
    const std::string key = text.sees_string() ? from_literal(text.take_json()) : "";
    if (!text.take(":")) return std::nullopt;
    if (key == "name") {
      header.name = from_literal(text.take_json());
      if (naming.required_among != nullptr && !naming.required_among->has(header.name))
        return std::nullopt;
    } else if (key == "arguments" || key == "parameters" || key == "args") {
      if (!header.name.empty() && text.sees("{")) {
        header.arguments = CallHeader::kJsonMember;
        return header;
      }
      has_arguments = true;
      const std::string value = mended_json(text.take_json());
      // Some models write them as a string, as the API does.
      if (value != "null" && value != R"("")")
        header.given = value.starts_with('"') ? from_json_string(value) : value;
    } else if (naming.required_among != nullptr && key != "type") {
      return std::nullopt;
    } else {
      text.take_json();
    }
  } while (text.take(","));
  if (!text.take("}") || (naming.needs_arguments && !has_arguments)) return std::nullopt;
  if (header.name.empty() && has_arguments && naming.nameless_among != nullptr)
    header.name = naming.nameless_among->only_tool_taking(header.given);
  return header.name.empty() ? std::nullopt : std::optional(header);
}

std::optional<CallHeader> header_before_json(std::optional<std::string_view> name, Cursor& text) {
  if (!name || !text.sees("{")) return std::nullopt;
  return CallHeader{std::string(*name), CallHeader::kJson};
}

}  // namespace tandem::reply
