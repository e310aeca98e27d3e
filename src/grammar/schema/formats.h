#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tandem::grammar {

// A regular expression for whole strings of a `format`, if Tandem knows it.
std::optional<std::string> pattern_of_format(std::string_view format);

}  // namespace tandem::grammar
