#include "text/encoder/cleanup.h"

#include <algorithm>
#include <utility>

#include "text/unicode.h"
#include "text/utf8.h"

namespace tandem {
namespace {

// The ranges of the tokenizers library.
bool is_bert_ideograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kRanges[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return std::ranges::any_of(
      kRanges, [&](const auto& range) { return code >= range.first && code <= range.second; });
}

// Calls write(code, result) for each character.
std::string map_characters(std::string_view text, const auto& write) {
  std::string result;
  result.reserve(text.size());
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    write(character.code, result);
    text.remove_prefix(character.size);
  }
  return result;
}

}  // namespace

std::string BertCleanup::operator()(std::string_view text) const {
  bool ascii = true;
  std::string cleaned = map_characters(text, [&](char32_t code, std::string& out) {
    if (drops_controls) {
      const bool blank = code == '\t' || code == '\n' || code == '\r';
      if (!blank && (code == kReplacementCharacter || is_control_or_private(code))) return;
      if (is_white_space(code)) code = ' ';
    }
    ascii &= code < 0x80;
    const bool spaced = spaces_ideographs && code >= 0x80 && is_bert_ideograph(code);
    if (spaced) out += ' ';
    append_utf8(out, code);
    if (spaced) out += ' ';
  });
  if (strips_accents && !ascii) cleaned = to_normal_form(cleaned, {.compose = false});
  return map_characters(cleaned, [&](char32_t code, std::string& out) {
    if (strips_accents && is_nonspacing_mark(code)) return;
    append_utf8(out, lowercases ? to_lower(code) : code);
    // The capital I with a dot is the one letter whose lower case has two characters.
    if (lowercases && code == 0x130) append_utf8(out, 0x307);
  });
}

std::string StripSpace::operator()(std::string_view text) const {
  while (left && !text.empty() && is_white_space(first_character(text).code))
    text.remove_prefix(first_character(text).size);
  while (right && !text.empty() && is_white_space(last_character(text).code))
    text.remove_suffix(last_character(text).size);
  return std::string(text);
}

}  // namespace tandem
