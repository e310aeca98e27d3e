// What Jinja calls tests: the names that follow `is`.
#include <array>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace tandem::jinja {
namespace {

template <typename Kind>
Value is_kind(const Call& call) {
  return call.self.is<Kind>();
}

template <bool kValue>
Value is_constant(const Call& call) {
  return call.self.is<bool>() && call.self.as<bool>() == kValue;
}

template <Operator kOperator>
Value compares(const Call& call) {
  return operate(kOperator, call.self, call.arguments.required(0, "other"), call.budget);
}

template <Case kCase>
Value is_case(const Call& call) {
  return has_case(to_str(call.self, call.budget), kCase, call.budget);
}

Value is_defined(const Call& call) { return !call.self.is<Undefined>(); }
Value is_integer(const Call& call) { return call.self.type_name() == "integer"; }
Value is_number(const Call& call) { return call.self.is_number(); }
Value is_string(const Call& call) { return call.self.text() != nullptr; }
Value is_mapping(const Call& call) { return call.self.dict() != nullptr; }
Value is_callable(const Call& call) { return call.self.function() != nullptr; }
Value can_iterate(const Call& call) { return is_iterable(call.self); }

Value is_sequence(const Call& call) {
  const List* list = call.self.list();
  return list != nullptr ? list->kind != List::Kind::kGenerator : is_iterable(call.self);
}

Value is_same(const Call& call) {
  const Value& other = call.arguments.required(0, "other");
  return call.self.type_name() == other.type_name() && call.self.list() == other.list() &&
         call.self.dict() == other.dict() && is_equal(call.self, other, call.budget);
}

double remainder(const Call& call, const Value& divisor) {
  return operate(Operator::kModulo, call.self, divisor, call.budget).number();
}

Value is_even(const Call& call) { return remainder(call, std::int64_t{2}) == 0; }
Value is_odd(const Call& call) { return remainder(call, std::int64_t{2}) == 1; }
Value is_divisible(const Call& call) {
  return remainder(call, call.arguments.required(0, "num")) == 0;
}

constexpr auto kTests = std::to_array<NamedBuiltin>({
    {"!=", compares<Operator::kNotEqual>},
    {"<", compares<Operator::kLess>},
    {"<=", compares<Operator::kLessOrEqual>},
    {"==", compares<Operator::kEqual>},
    {">", compares<Operator::kGreater>},
    {">=", compares<Operator::kGreaterOrEqual>},
    {"boolean", is_kind<bool>},
    {"callable", is_callable},
    {"defined", is_defined},
    {"divisibleby", is_divisible},
    {"eq", compares<Operator::kEqual>},
    {"equalto", compares<Operator::kEqual>},
    {"even", is_even},
    {"false", is_constant<false>},
    {"float", is_kind<double>},
    {"ge", compares<Operator::kGreaterOrEqual>},
    {"greaterthan", compares<Operator::kGreater>},
    {"gt", compares<Operator::kGreater>},
    {"in", compares<Operator::kIn>},
    {"integer", is_integer},
    {"iterable", can_iterate},
    {"le", compares<Operator::kLessOrEqual>},
    {"lessthan", compares<Operator::kLess>},
    {"lower", is_case<Case::kLower>},
    {"lt", compares<Operator::kLess>},
    {"mapping", is_mapping},
    {"ne", compares<Operator::kNotEqual>},
    {"none", is_kind<None>},
    {"number", is_number},
    {"odd", is_odd},
    {"sameas", is_same},
    {"sequence", is_sequence},
    {"string", is_string},
    {"true", is_constant<true>},
    {"undefined", is_kind<Undefined>},
    {"upper", is_case<Case::kUpper>},
});

}  // namespace

bool apply_test(std::string_view name, const Call& call) {
  const Builtin test = find_builtin(kTests, name);
  if (test == nullptr) fail("the test '{}' is not supported", name);
  call.budget.spend_steps(1);
  return test(call).truthy();
}

}  // namespace tandem::jinja
