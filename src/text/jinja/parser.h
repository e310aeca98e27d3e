#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace tandem::jinja {

// Throws an Error that starts with the line.
Block parse(std::string_view source);

}  // namespace tandem::jinja
