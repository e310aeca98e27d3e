#pragma once

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace tandem::jinja {

// Python's `format % values`, for %s, %r, %d and %f, with a width and a precision.
Text format_with_percent(const Text& format, const Value& values, Budget& budget);
// Python's `format.format(...)`, for {}, {0} and {name}, with the same conversions after a colon.
Text format_with_braces(const Text& format, const Arguments& arguments, Budget& budget);

}  // namespace tandem::jinja
