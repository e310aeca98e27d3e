#pragma once

#include <compare>
#include <string>

#include "base/json.h"

namespace tandem::grammar {

// A number as its shortest text means it, so that 19.99 is a multiple of 0.01.
// Its value is ±0.digits × 10^point.
struct Decimal {
  bool negative = false;
  std::string digits;  // without zeros at either end, so none for zero
  int point = 0;

  static Decimal of(const Json& number);

  // Of the last digit: 0 for units, and -1 for tenths.
  int last_place() const { return point - static_cast<int>(digits.size()); }
  bool is_integer() const { return last_place() >= 0; }
  bool is_multiple_of(const Decimal& factor) const;

  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;
};

struct Bound {
  Decimal value;
  bool exclusive = false;
};

}  // namespace tandem::grammar
