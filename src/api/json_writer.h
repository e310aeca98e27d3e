#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tandem {

// Writes compact JSON straight into a string: a streamed token costs no document.
class JsonWriter {
 public:
  JsonWriter& begin_object() { return raw("{"); }
  JsonWriter& end_object() { return append('}'); }
  JsonWriter& begin_array() { return raw("["); }
  JsonWriter& end_array() { return append(']'); }
  JsonWriter& key(std::string_view name) { return string(name).append(':'); }

  // Bytes that are not UTF-8 become U+FFFD.
  JsonWriter& string(std::string_view text);
  JsonWriter& string_or_null(std::string_view text) { return text.empty() ? null() : string(text); }
  JsonWriter& integer(std::int64_t value);
  JsonWriter& unsigned_integer(std::uint64_t value) { return raw(std::to_string(value)); }
  JsonWriter& boolean(bool value) { return raw(value ? "true" : "false"); }
  // The shortest digits that read back as the same float. `value` must be finite.
  JsonWriter& number(float value);
  JsonWriter& null() { return raw("null"); }
  // `text` must be valid JSON. It is put on one line.
  JsonWriter& json(std::string_view text);
  JsonWriter& value(const JsonWriter& whole) { return raw(whole.text()); }

  const std::string& text() const& { return text_; }
  std::string text() && { return std::move(text_); }

 private:
  // Puts a comma first, where one is due.
  JsonWriter& raw(std::string_view json);
  JsonWriter& append(char punctuation) {
    text_ += punctuation;
    return *this;
  }

  std::string text_;
};

// JSON has no infinity; this is OpenAI's stand-in for it.
inline float finite_logprob(float logprob) { return logprob > -9999 ? logprob : -9999; }

}  // namespace tandem
