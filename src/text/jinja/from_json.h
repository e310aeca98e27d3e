#pragma once

#include <optional>
#include <string_view>

#include "base/json.h"
#include "text/jinja/value.h"

namespace tandem::jinja {

// Every string, keys included, gets `origin`.
Value from_json(const Json& json, Origin origin);
// Nothing if `text` is not JSON.
std::optional<Value> parse_json(std::string_view text, Origin origin);

}  // namespace tandem::jinja
