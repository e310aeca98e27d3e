#pragma once

// Markup as a row of words, so that it can be compared and matched without cutting into a tag.

#include <string_view>
#include <vector>

#include "text/reply/scanning.h"

namespace tandem::reply {

// A word is a marker, a run of letters and digits, or any other character.
std::string_view first_word(std::string_view text);
std::vector<std::string_view> words_of(std::string_view text);

// Such as <tool_call> or [ARGS].
bool is_marker(std::string_view word);
// In a call's markup, it is the call's id or index.
bool is_number(std::string_view word);

// Takes the words of `markup`, with any blanks before each, and any id for a number.
bool take_markup(Cursor& text, std::string_view markup);

}  // namespace tandem::reply
