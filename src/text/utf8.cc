#include "text/utf8.h"

#include <algorithm>

namespace tandem {

using Status = Utf8Character::Status;

Utf8Character first_character(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {lead, 1, Status::kValid};
  if (lead < 0xC2 || lead > 0xF4) return {};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes above U+10FFFF.
  unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {kReplacementCharacter, i, Status::kTruncated};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {kReplacementCharacter, i, Status::kInvalid};
    code = code << 6 | (byte & 0x3FU);
    low = 0x80;
    high = 0xBF;
  }
  return {code, size, Status::kValid};
}

Utf8Character last_character(std::string_view text) {
  std::size_t start = text.size() - 1;
  while (start > 0 && is_continuation_byte(text[start])) --start;
  return first_character(text.substr(start));
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int continuations = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80U >> continuations | code >> (6 * continuations));
  for (int i = continuations - 1; i >= 0; --i) {
    text += static_cast<char>(0x80U | (code >> (6 * i) & 0x3FU));
  }
}

bool is_valid_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const Utf8Character character = first_character(bytes);
    if (character.status != Status::kValid) return false;
    bytes.remove_prefix(character.size);
  }
  return true;
}

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const Utf8Character character = first_character(bytes);
    append_utf8(text, character.code);
    bytes.remove_prefix(character.size);
  }
  return text;
}

std::size_t count_characters(std::string_view text) {
  return text.size() - std::count_if(text.begin(), text.end(), is_continuation_byte);
}

}  // namespace tandem
