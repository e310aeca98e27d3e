#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace tandem {

inline constexpr char32_t kReplacementCharacter = 0xFFFD;

// The first character of some bytes.
struct Utf8Character {
  enum class Status { kValid, kInvalid, kTruncated };

  char32_t code = kReplacementCharacter;
  // At least 1. A broken character spans its longest prefix that a valid one could have had.
  std::size_t size = 1;
  Status status = Status::kInvalid;
};

// `bytes` must not be empty.
Utf8Character first_character(std::string_view bytes);

inline bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

void append_utf8(std::string& text, char32_t code);
bool is_valid_utf8(std::string_view bytes);
// Replaces each broken character with U+FFFD, as Python and Rust do.
std::string to_valid_utf8(std::string_view bytes);
// The number of code points in valid UTF-8.
std::size_t count_characters(std::string_view text);
// The last character of `text`, which must be valid UTF-8 and not empty.
Utf8Character last_character(std::string_view text);

}  // namespace tandem
