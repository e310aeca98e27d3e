#include "text/reply/markup.h"

#include <algorithm>
#include <cctype>

#include "text/utf8.h"

namespace tandem::reply {
namespace {

bool is_alphanumeric(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; }

std::size_t marker_size(std::string_view text) {
  std::size_t last = text.npos;
  if (text.starts_with('<')) last = text.find_first_of("<> \t\r\n", 1);
  if (text.starts_with('[')) last = text.find_first_not_of("/ABCDEFGHIJKLMNOPQRSTUVWXYZ_", 1);
  const bool is_closed =
      last != text.npos && last > 1 && text[last] == (text[0] == '<' ? '>' : ']');
  return is_closed ? last + 1 : 0;
}

bool take_id(Cursor& text) {
  text.rest = without_leading_blanks(text.rest);
  const auto size = static_cast<std::size_t>(
      std::ranges::find_if_not(
          text.rest, [](char letter) { return is_alphanumeric(letter) || letter == '-'; }) -
      text.rest.begin());
  text.starved |= size == text.rest.size();
  text.rest.remove_prefix(size);
  return size > 0;
}

}  // namespace

std::string_view first_word(std::string_view text) {
  if (text.empty()) return text;
  std::size_t size = marker_size(text);
  if (size == 0) size = std::ranges::find_if_not(text, is_alphanumeric) - text.begin();
  return text.substr(0, size > 0 ? size : first_character(text).size);
}

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) text.remove_prefix(words.emplace_back(first_word(text)).size());
  return words;
}

bool is_marker(std::string_view word) { return marker_size(word) > 0; }

bool is_number(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == word.npos;
}

bool take_markup(Cursor& text, std::string_view markup) {
  for (markup = without_leading_blanks(markup); !markup.empty();) {
    const std::string_view word = first_word(markup);
    if (!(is_number(word) ? take_id(text) : text.take(word))) return false;
    markup = without_leading_blanks(markup.substr(word.size()));
  }
  return true;
}

}  // namespace tandem::reply
