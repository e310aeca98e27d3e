#pragma once

#include <string>
#include <string_view>

namespace tandem {

// Unicode's White_Space property.
bool is_white_space(char32_t code);
bool is_letter(char32_t code);
bool is_decimal_digit(char32_t code);
// Letters, marks, digits and connectors such as the underscore.
bool is_word_character(char32_t code);
// Everything but controls, unassigned codes and separators other than the space.
bool is_printable(char32_t code);
bool is_nonspacing_mark(char32_t code);
// Controls, format characters and codes for private use.
bool is_control_or_private(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);
char32_t to_upper(char32_t code);
char32_t to_lower(char32_t code);

// In bytes. `text` must be valid UTF-8 and not empty.
std::size_t first_grapheme_size(std::string_view text);

struct NormalForm {
  bool compose = true;
  bool compatibility = false;
};

// `text` must be valid UTF-8.
std::string to_normal_form(std::string_view text, NormalForm form);

}  // namespace tandem
