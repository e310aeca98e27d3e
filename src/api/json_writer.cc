#include "api/json_writer.h"

#include <fmt/core.h>

#include "text/utf8.h"

namespace tandem {
namespace {

// JSON allows the last three unescaped, but clients that split a stream with Python's splitlines()
// would break an event at them.
bool needs_escape(char32_t code) {
  return code < 0x20 || code == 0x85 || code == 0x2028 || code == 0x2029;
}

}  // namespace

JsonWriter& JsonWriter::string(std::string_view text) {
  raw("\"");
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    text.remove_prefix(character.size);
    if (character.code == '"' || character.code == '\\') {
      text_ += {'\\', static_cast<char>(character.code)};
    } else if (character.code == '\n') {
      text_ += "\\n";
    } else if (needs_escape(character.code)) {
      text_ += fmt::format("\\u{:04x}", static_cast<unsigned>(character.code));
    } else {
      append_utf8(text_, character.code);
    }
  }
  return append('"');
}

JsonWriter& JsonWriter::json(std::string_view text) {
  raw("");
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    text.remove_prefix(character.size);
    if (character.code < 0x20) continue;  // a blank between values
    if (needs_escape(character.code)) {
      text_ += fmt::format("\\u{:04x}", static_cast<unsigned>(character.code));
    } else {
      append_utf8(text_, character.code);
    }
  }
  return *this;
}

JsonWriter& JsonWriter::integer(std::int64_t value) { return raw(std::to_string(value)); }

JsonWriter& JsonWriter::number(float value) { return raw(fmt::format("{}", value)); }

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (!text_.empty() && text_.back() != '{' && text_.back() != '[' && text_.back() != ':') {
    text_ += ',';
  }
  text_ += json;
  return *this;
}

}  // namespace tandem
