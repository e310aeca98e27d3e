#pragma once

#include <optional>

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

namespace tandem::jinja {

// Python's str() and repr().
void append_str(Text& out, const Value& value, Budget& budget);
Text to_str(const Value& value, Budget& budget);
Text to_repr(const Value& value, Budget& budget);

// The options of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator{", "};
  Text key_separator{": "};
};

Text to_json(const Value& value, const JsonStyle& style, Budget& budget);

}  // namespace tandem::jinja
