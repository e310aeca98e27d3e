#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

// Python's string algorithms, keeping each byte's origin.
namespace tandem::jinja {

enum class Side { kLeft, kRight, kBoth };
enum class Case { kLower, kUpper, kCapitalized, kTitle, kJinjaTitle };

// str.isspace, for one character.
bool is_space(char32_t code);
std::string_view strip_spaces(std::string_view text, Side side);

// Strips white space if `characters` is null.
Text strip(const Text& text, const Value* characters, Side side, Budget& budget);
Text change_case(const Text& text, Case to, Budget& budget);
// Whether there are cased letters, and all are in the case kLower or kUpper.
bool has_case(const Text& text, Case which, Budget& budget);
// A negative `limit` is none.
Text replace(const Text& text, const Text& old, const Text& with, std::int64_t limit,
             Budget& budget);
// Splits at white space if `separator` is null, at most `limit` times from the side `from`.
List split(const Text& text, const Value* separator, std::int64_t limit, Side from, Budget& budget);
List split_lines(const Text& text, bool keep_ends, Budget& budget);
std::size_t find_last(const Text& text, std::string_view needle, Budget& budget);
// Where each character starts, and then the text's size.
std::vector<std::uint32_t> character_offsets(const Text& text, Budget& budget);

}  // namespace tandem::jinja
