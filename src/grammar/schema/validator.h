#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "grammar/schema/schema.h"

namespace tandem::grammar {

// Tells whether values are valid. As the standard has it, `format` is no part of that, but it
// does decide between branches of a `oneOf` that would otherwise both fit. Its functions throw
// TooLarge.
class Validator {
 public:
  explicit Validator(Budget& budget) : budget_(budget) {}

  bool accepts(const Schema& schema, const Json& value);
  // By the schema's own keywords, without those that apply others to the same value.
  bool accepts_alone(const Schema& schema, const Json& value);
  // The keyword that the last refused value broke.
  std::string_view broken_keyword() const { return broken_; }

 private:
  // For each item or member: whether a keyword has looked at it.
  using Evaluated = std::vector<bool>;

  bool holds(bool is_kept, std::string_view keyword);
  bool check(const Schema& schema, const Json& value, Evaluated& outer);
  bool check_own(const Schema& schema, const Json& value, Evaluated& evaluated);
  bool check_in_place(const Schema& schema, const Json& value, Evaluated& evaluated);
  bool check_number(const Schema& schema, const Decimal& number);
  bool check_array(const Schema& schema, const Json& array, Evaluated& evaluated);
  bool check_object(const Schema& schema, const Json& object, Evaluated& evaluated);
  bool fits_just_one(const Schemas& choices, const Json& value, Evaluated& evaluated);
  bool has_format(std::string_view format, std::string_view text);
  bool has(const Json& object, std::string_view key);
  std::string canonical(const Json& value);

  Budget& budget_;
  int depth_ = 0;
  bool asserts_formats_ = false;
  std::map<std::string_view, Dfa> formats_;
  std::string_view broken_;
};

}  // namespace tandem::grammar
