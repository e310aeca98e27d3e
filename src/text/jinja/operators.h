#pragma once

#include "text/jinja/budget.h"
#include "text/jinja/value.h"

// Python's operators.
namespace tandem::jinja {

enum class Operator {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

Value operate(Operator op, const Value& left, const Value& right, Budget& budget);
Value negate(const Value& value, Budget& budget);
bool is_equal(const Value& left, const Value& right, Budget& budget);
bool is_less(const Value& left, const Value& right, Budget& budget);

}  // namespace tandem::jinja
