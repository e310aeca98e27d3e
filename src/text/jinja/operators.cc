#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"

namespace tandem::jinja {
namespace {

std::int64_t checked(Operator op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  const bool overflow = op == Operator::kAdd        ? __builtin_add_overflow(a, b, &result)
                        : op == Operator::kSubtract ? __builtin_sub_overflow(a, b, &result)
                                                    : __builtin_mul_overflow(a, b, &result);
  if (overflow) fail("an integer does not fit in 64 bits");
  return result;
}

std::int64_t integer_power(std::int64_t base, std::int64_t exponent) {
  if (exponent == 0) return 1;
  const std::int64_t root = integer_power(base, exponent / 2);
  const std::int64_t square = checked(Operator::kMultiply, root, root);
  return checked(Operator::kMultiply, square, exponent % 2 == 0 ? 1 : base);
}

std::int64_t integer_arithmetic(Operator op, std::int64_t a, std::int64_t b) {
  if (op == Operator::kPower) return integer_power(a, b);
  if (op != Operator::kFloorDivide && op != Operator::kModulo) return checked(op, a, b);
  if (b == -1) return op == Operator::kModulo ? 0 : checked(Operator::kSubtract, 0, a);
  // Python rounds the quotient down, where C++ rounds it toward zero.
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::kModulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

double float_arithmetic(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kDivide) return a / b;
  if (op == Operator::kPower) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::kModulo ? std::copysign(remainder, b) : std::round((a - remainder) / b);
}

Value arithmetic(Operator op, const Value& left, const Value& right) {
  const double a = left.number();
  const double b = right.number();
  const bool divides =
      op == Operator::kDivide || op == Operator::kFloorDivide || op == Operator::kModulo;
  if (divides && b == 0) fail("division by zero");
  const bool gives_float = op == Operator::kDivide || (op == Operator::kPower && b < 0);
  if (gives_float || !left.is_integral() || !right.is_integral()) return float_arithmetic(op, a, b);
  return integer_arithmetic(op, left.integer(), right.integer());
}

Value concatenate(const Value& left, const Value& right, Budget& budget) {
  Text text = to_str(left, budget);
  append_str(text, right, budget);
  return text;
}

void extend(List& list, const Value& other, Budget& budget) {
  if (other.list() == nullptr) other.reject("a list");
  budget.spend_steps(other.list()->items.size());
  list.items.insert(list.items.end(), other.list()->items.begin(), other.list()->items.end());
}

Value add(const Value& left, const Value& right, Budget& budget) {
  if (left.text() != nullptr) {
    if (right.text() == nullptr) right.reject("a string");
    return concatenate(left, right, budget);
  }
  if (left.list() == nullptr) return arithmetic(Operator::kAdd, left, right);
  List list{.kind = left.list()->kind};
  extend(list, left, budget);
  extend(list, right, budget);
  return list;
}

Value repeat(const Value& sequence, std::int64_t count, Budget& budget) {
  Text text;
  List list;
  for (std::int64_t i = 0; i < count; ++i) {
    budget.spend_characters(2);
    if (sequence.text() != nullptr) {
      append_str(text, sequence, budget);
    } else {
      extend(list, sequence, budget);
    }
  }
  return sequence.text() != nullptr ? Value(std::move(text)) : Value(std::move(list));
}

Value multiply(const Value& left, const Value& right, Budget& budget) {
  if (left.is_number() && right.is_number()) return arithmetic(Operator::kMultiply, left, right);
  return left.is_number() ? repeat(right, left.integer(), budget)
                          : repeat(left, right.integer(), budget);
}

std::partial_ordering compare(const Value& left, const Value& right, Budget& budget) {
  budget.spend_steps(1);
  if (left.text() != nullptr) {
    budget.spend_bytes(std::min(left.text()->size(), right.string().size()));
    return left.text()->str() <=> right.text()->str();
  }
  if (left.list() != nullptr && right.list() != nullptr) {
    const std::vector<Value>& a = left.list()->items;
    const std::vector<Value>& b = right.list()->items;
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      if (!is_equal(a[i], b[i], budget)) return compare(a[i], b[i], budget);
    }
    return a.size() <=> b.size();
  }
  if (left.is_integral() && right.is_integral()) return left.integer() <=> right.integer();
  return left.number() <=> right.number();
}

bool contains(const Value& container, const Value& item, Budget& budget) {
  if (container.text() != nullptr) {
    budget.spend_bytes(container.text()->size());
    return container.text()->find(item.string().str()) != Text::kNotFound;
  }
  if (container.dict() != nullptr) return find_key(*container.dict(), item, budget) != nullptr;
  return std::ranges::any_of(items_of(container, budget),
                             [&](const Value& other) { return is_equal(item, other, budget); });
}

}  // namespace

bool is_equal(const Value& left, const Value& right, Budget& budget) {
  budget.spend_steps(1);
  if (left.is_number() && right.is_number()) return std::is_eq(compare(left, right, budget));
  if (left.type_name() != right.type_name()) return false;
  if (left.text() != nullptr) {
    if (left.text()->size() == right.text()->size()) budget.spend_bytes(left.text()->size());
    return left.text()->str() == right.text()->str();
  }
  if (left.list() != nullptr) {
    return left.list()->kind == right.list()->kind &&
           std::ranges::equal(
               left.list()->items, right.list()->items,
               [&](const Value& a, const Value& b) { return is_equal(a, b, budget); });
  }
  if (left.dict() != nullptr) {
    return left.dict()->entries().size() == right.dict()->entries().size() &&
           std::ranges::all_of(left.dict()->entries(), [&](const Dict::Entry& entry) {
             const Value* other = find_key(*right.dict(), entry.first, budget);
             return other != nullptr && is_equal(entry.second, *other, budget);
           });
  }
  if (left.is<Namespace>()) {
    return left.as<Namespace>().attributes == right.as<Namespace>().attributes;
  }
  return left.function() == right.function() && left.loop() == right.loop();
}

bool is_less(const Value& left, const Value& right, Budget& budget) {
  return std::is_lt(compare(left, right, budget));
}

Value negate(const Value& value, Budget& budget) {
  return value.is_integral() ? operate(Operator::kSubtract, std::int64_t{0}, value, budget)
                             : Value(-value.number());
}

Value operate(Operator op, const Value& left, const Value& right, Budget& budget) {
  switch (op) {
    case Operator::kAdd:
      return add(left, right, budget);
    case Operator::kMultiply:
      return multiply(left, right, budget);
    case Operator::kModulo:
      if (left.text() != nullptr) return format_with_percent(*left.text(), right, budget);
      return arithmetic(op, left, right);
    case Operator::kConcatenate:
      return concatenate(left, right, budget);
    case Operator::kEqual:
      return is_equal(left, right, budget);
    case Operator::kNotEqual:
      return !is_equal(left, right, budget);
    case Operator::kLess:
      return is_less(left, right, budget);
    case Operator::kLessOrEqual:
      return std::is_lteq(compare(left, right, budget));
    case Operator::kGreater:
      return std::is_gt(compare(left, right, budget));
    case Operator::kGreaterOrEqual:
      return std::is_gteq(compare(left, right, budget));
    case Operator::kIn:
      return contains(right, left, budget);
    case Operator::kNotIn:
      return !contains(right, left, budget);
    default:
      return arithmetic(op, left, right);
  }
}

}  // namespace tandem::jinja
