#include "text/jinja/strings.h"

#include <algorithm>

#include "text/unicode.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

Utf8Character character_at(const Text& text, std::size_t offset) {
  return first_character(std::string_view(text.str()).substr(offset));
}

template <typename Predicate>
std::string_view strip_while(std::string_view text, Side side, const Predicate& strips) {
  while (side != Side::kRight && !text.empty() && strips(first_character(text).code)) {
    text.remove_prefix(first_character(text).size);
  }
  while (side != Side::kLeft && !text.empty() && strips(last_character(text).code)) {
    text.remove_suffix(last_character(text).size);
  }
  return text;
}

// `part` is a view into `text`.
Text part_of(const Text& text, std::string_view part) {
  const std::size_t begin = part.data() - text.str().data();
  return text.slice(begin, begin + part.size());
}

// Still valid UTF-8 when it is reversed back.
Text reverse_bytes(const Text& text) {
  Text reversed;
  for (std::size_t i = text.size(); i-- > 0;) reversed.append(text, i, i + 1);
  return reversed;
}

bool is_cased(char32_t code) { return is_lower(code) || is_upper(code); }

bool starts_word(Case to, char32_t previous) {
  if (to == Case::kTitle) return !is_cased(previous);
  return is_space(previous) || std::u32string_view(U"-({[<").find(previous) != Text::kNotFound;
}

// The mappings of one character to two that Latin and Turkish text needs.
void append_in_case(Text& text, char32_t code, bool upper, bool only_first, Origin origin) {
  if (upper && code == U'ß') {
    text.append(only_first ? "Ss" : "SS", origin);
  } else if (!upper && code == U'İ') {
    text.append("i\u0307", origin);
  } else {
    text.append_character(upper ? to_upper(code) : to_lower(code), origin);
  }
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

// These two list the parts in the order in which they were cut off.
List split_at_spaces(const Text& text, std::int64_t limit, Side from, Budget& budget) {
  List parts;
  for (std::string_view rest = strip_spaces(text.str(), from); !rest.empty(); --limit) {
    budget.spend_steps(kStepsPerAllocation);
    const std::string_view others =
        strip_while(rest, from, [&](char32_t code) { return limit == 0 || !is_space(code); });
    const std::size_t start = from == Side::kLeft ? 0 : others.size();
    parts.items.emplace_back(part_of(text, rest.substr(start, rest.size() - others.size())));
    rest = strip_spaces(others, from);
  }
  return parts;
}

List split_at(const Text& text, const Text& separator, std::int64_t limit, Side from,
              Budget& budget) {
  if (separator.empty()) fail("the separator is empty");
  const bool forward = from == Side::kLeft;
  const Text haystack = forward ? text : reverse_bytes(text);
  const Text needle = forward ? separator : reverse_bytes(separator);
  List parts;
  for (std::size_t begin = 0; begin <= text.size(); --limit) {
    budget.spend_steps(kStepsPerAllocation);
    const std::size_t end =
        limit == 0 ? text.size() : std::min(haystack.find(needle.str(), begin), text.size());
    parts.items.emplace_back(forward ? text.slice(begin, end)
                                     : text.slice(text.size() - end, text.size() - begin));
    begin = end + needle.size();
  }
  return parts;
}

}  // namespace

bool is_space(char32_t code) { return is_white_space(code) || (code >= 0x1C && code <= 0x1F); }

std::string_view strip_spaces(std::string_view text, Side side) {
  return strip_while(text, side, is_space);
}

Text strip(const Text& text, const Value* characters, Side side, Budget& budget) {
  budget.spend_bytes(text.size());
  return part_of(text, strip_while(text.str(), side, [&](char32_t code) {
                   budget.spend_characters(1);
                   if (characters == nullptr) return is_space(code);
                   budget.spend_bytes(characters->string().size());
                   std::string character;
                   append_utf8(character, code);
                   return characters->string().find(character) != Text::kNotFound;
                 }));
}

Text change_case(const Text& text, Case to, Budget& budget) {
  budget.spend_characters(2 * text.size());
  Text result;
  char32_t previous = ' ';
  for (std::size_t i = 0; i < text.size();) {
    const Utf8Character character = character_at(text, i);
    const bool titled = to == Case::kTitle || to == Case::kJinjaTitle;
    const bool upper = to == Case::kUpper || (to == Case::kCapitalized && i == 0) ||
                       (titled && starts_word(to, previous));
    const std::size_t next = i + character.size;
    const bool final_sigma = !upper && character.code == U'Σ' && is_cased(previous) &&
                             (next == text.size() || !is_cased(character_at(text, next).code));
    const bool only_first = to == Case::kTitle || to == Case::kCapitalized;
    append_in_case(result, final_sigma ? U'ς' : character.code, upper, only_first, text.origin(i));
    previous = character.code;
    i = next;
  }
  return result;
}

bool has_case(const Text& text, Case which, Budget& budget) {
  const Case other = which == Case::kLower ? Case::kUpper : Case::kLower;
  return change_case(text, which, budget).str() == text.str() &&
         change_case(text, other, budget).str() != text.str();
}

Text replace(const Text& text, const Text& old, const Text& with, std::int64_t limit,
             Budget& budget) {
  Text result;
  std::size_t done = 0;
  for (std::size_t at = text.find(old.str()); at != Text::kNotFound && limit != 0;) {
    budget.spend_steps(1);
    result.append(text, done, at);
    result.append(with);
    done = at + old.size();
    if (limit > 0) --limit;
    // The empty string occurs once between any two characters.
    if (old.empty() && at == text.size()) break;
    at = text.find(old.str(), old.empty() ? at + character_at(text, at).size : done);
  }
  result.append(text, done, text.size());
  budget.spend_bytes(text.size() + result.size());
  return result;
}

List split(const Text& text, const Value* separator, std::int64_t limit, Side from,
           Budget& budget) {
  budget.spend_characters(text.size() + (separator != nullptr ? separator->string().size() : 0));
  limit = std::max<std::int64_t>(limit, -1);
  List parts = separator != nullptr ? split_at(text, separator->string(), limit, from, budget)
                                    : split_at_spaces(text, limit, from, budget);
  if (from == Side::kRight) std::ranges::reverse(parts.items);
  return parts;
}

List split_lines(const Text& text, bool keep_ends, Budget& budget) {
  budget.spend_characters(text.size());
  List lines;
  std::size_t begin = 0;
  for (std::size_t i = 0; i < text.size();) {
    const Utf8Character character = character_at(text, i);
    const std::size_t next = i + (text.str().compare(i, 2, "\r\n") == 0 ? 2 : character.size);
    if (is_line_break(character.code)) {
      budget.spend_steps(kStepsPerAllocation);
      lines.items.emplace_back(text.slice(begin, keep_ends ? next : i));
      begin = next;
    }
    i = next;
  }
  if (begin < text.size()) lines.items.emplace_back(text.slice(begin, text.size()));
  return lines;
}

std::size_t find_last(const Text& text, std::string_view needle, Budget& budget) {
  budget.spend_characters(text.size() + needle.size());
  const std::size_t at = reverse_bytes(text).find(std::string(needle.rbegin(), needle.rend()));
  return at == Text::kNotFound ? at : text.size() - at - needle.size();
}

std::vector<std::uint32_t> character_offsets(const Text& text, Budget& budget) {
  budget.spend_bytes(text.size());
  std::vector<std::uint32_t> offsets;
  for (std::uint32_t i = 0; i < text.size(); ++i) {
    if (!is_continuation_byte(text.str()[i])) offsets.push_back(i);
  }
  offsets.push_back(text.size());
  return offsets;
}

}  // namespace tandem::jinja
