#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "text/utf8.h"

namespace tandem {
namespace {

using Codes = std::vector<utf8proc_int32_t>;

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

int combining_class(utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; }

Codes decompose(std::string_view text, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  Codes codes;
  std::array<utf8proc_int32_t, 18> parts{};  // the longest decomposition, of U+FDFA
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    const auto count =
        utf8proc_decompose_char(character.code, parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(character.size);
  }
  return codes;
}

// utf8proc's own sort is quadratic in the length of a run of marks.
void order_marks(Codes& codes) {
  const auto is_mark = [](utf8proc_int32_t code) { return combining_class(code) != 0; };
  for (auto end = codes.begin(); end != codes.end();) {
    const auto begin = std::find_if(end, codes.end(), is_mark);
    end = std::find_if_not(begin, codes.end(), is_mark);
    if (std::ranges::is_sorted(begin, end, {}, combining_class)) continue;
    std::map<int, Codes> by_class;
    for (auto mark = begin; mark != end; ++mark) by_class[combining_class(*mark)].push_back(*mark);
    for (auto out = begin; const auto& entry : by_class)
      out = std::ranges::copy(entry.second, out).out;
  }
}

}  // namespace

bool is_white_space(char32_t code) {
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_letter(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool is_decimal_digit(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }

bool is_word_character(char32_t code) {
  const bool joiner = code == 0x200C || code == 0x200D;
  return joiner || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
         utf8proc_category(code) == UTF8PROC_CATEGORY_PC;
}

bool is_printable(char32_t code) {
  return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool is_nonspacing_mark(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_MN; }

bool is_control_or_private(char32_t code) {
  return in_categories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_upper(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }
char32_t to_upper(char32_t code) { return utf8proc_toupper(code); }
char32_t to_lower(char32_t code) { return utf8proc_tolower(code); }

std::size_t first_grapheme_size(std::string_view text) {
  Utf8Character last = first_character(text);
  std::size_t size = last.size;
  for (utf8proc_int32_t state = 0; size < text.size(); size += last.size) {
    const Utf8Character next = first_character(text.substr(size));
    if (utf8proc_grapheme_break_stateful(last.code, next.code, &state)) break;
    last = next;
  }
  return size;
}

std::string to_normal_form(std::string_view text, NormalForm form) {
  Codes codes = decompose(text, form.compatibility);
  order_marks(codes);

  // utf8proc 2.8 swallows this vowel after a Hangul syllable, unless it starts a call of its own.
  constexpr utf8proc_int32_t kJungseongOYae = 0x11A7;
  constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::string result;
  for (auto begin = codes.begin(); begin != codes.end();) {
    const auto end = std::find(begin + 1, codes.end(), kJungseongOYae);
    const auto count =
        form.compose ? utf8proc_normalize_utf32(&*begin, end - begin, kCompose) : end - begin;
    std::for_each(begin, begin + count, [&](utf8proc_int32_t code) { append_utf8(result, code); });
    begin = end;
  }
  return result;
}

}  // namespace tandem
