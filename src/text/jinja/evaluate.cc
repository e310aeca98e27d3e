#include <utility>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"

namespace tandem::jinja {

using Kind = Expression::Kind;

Value Interpreter::evaluate(const Expression& expression, const Scope& scope) {
  // An exception skips the restoring, and so leaves the line of what failed.
  const int outer_line = std::exchange(line_, expression.line);
  const DepthGuard guard(depth_, kMaxDepth);
  budget_.spend_steps(1);
  Value value = compute(expression, scope);
  line_ = outer_line;
  return value;
}

Value Interpreter::compute(const Expression& expression, const Scope& scope) {
  const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
  switch (expression.kind) {
    case Kind::kLiteral:
      return expression.literal;
    case Kind::kBlockOutput:
      return block_output_;
    case Kind::kVariable:
      return look_up(expression.name, scope);
    case Kind::kList:
    case Kind::kTuple:
    case Kind::kDict:
      return evaluate_collection(expression, scope);
    case Kind::kAttribute:
    case Kind::kItem:
    case Kind::kSlice:
      return evaluate_access(expression, scope);
    case Kind::kCall:
    case Kind::kFilter:
    case Kind::kTest:
      return evaluate_call(expression, scope);
    case Kind::kNot:
      return !operand(0).truthy();
    case Kind::kNegative:
      return negate(operand(0), budget_);
    case Kind::kAnd:
    case Kind::kOr: {
      const Value left = operand(0);
      return left.truthy() == (expression.kind == Kind::kOr) ? left : operand(1);
    }
    case Kind::kBinary: {
      const Value left = operand(0);
      return operate(expression.operators[0], left, operand(1), budget_);
    }
    case Kind::kComparison:
      return evaluate_comparison(expression, scope);
    case Kind::kConditional:
      break;
  }
  return operand(operand(0).truthy() ? 1 : 2);
}

Value Interpreter::look_up(std::string_view name, const Scope& scope) {
  for (const Scope* current = &scope; current != nullptr; current = current->parent) {
    budget_.spend_bytes(name.size());
    const auto found = current->variables.find(name);
    if (found != current->variables.end()) return found->second;
  }
  if (const Value* value = variables_.find(name)) return *value;
  if (const Value* value = globals_.find(name)) return *value;
  return Undefined{std::string(name)};
}

Value Interpreter::evaluate_collection(const Expression& expression, const Scope& scope) {
  List list{.kind = expression.kind == Kind::kTuple ? List::Kind::kTuple : List::Kind::kList};
  for (const Expression& item : expression.operands) list.items.push_back(evaluate(item, scope));
  if (expression.kind != Kind::kDict) return list;
  Dict dict;
  for (std::size_t i = 0; i < list.items.size(); i += 2) {
    spend_on_entry(list.items[i], budget_);
    dict.set(list.items[i], list.items[i + 1]);
  }
  return dict;
}

Value Interpreter::evaluate_access(const Expression& expression, const Scope& scope) {
  const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], scope); };
  const Value object = operand(0);
  if (expression.kind == Kind::kAttribute) return get_attribute(object, expression.name, budget_);
  if (expression.kind == Kind::kItem) return get_item(object, operand(1), budget_);
  const Value start = operand(1);
  const Value stop = operand(2);
  return get_slice(object, start, stop, operand(3), budget_);
}

Value Interpreter::evaluate_comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (std::size_t i = 0; i < expression.operators.size(); ++i) {
    Value right = evaluate(expression.operands[i + 1], scope);
    if (!operate(expression.operators[i], left, right, budget_).truthy()) return false;
    left = std::move(right);
  }
  return true;
}

Value Interpreter::evaluate_call(const Expression& expression, const Scope& scope,
                                 const Value* caller) {
  const Value subject = evaluate(expression.operands[0], scope);
  Arguments arguments = evaluate_arguments(expression, scope);
  const Call call{subject, arguments, budget_};
  if (expression.kind == Kind::kFilter) return apply_filter(expression.name, call);
  if (expression.kind == Kind::kTest) return apply_test(expression.name, call);
  if (subject.function() == nullptr) subject.reject("a function");
  if (caller != nullptr) arguments.named.set("caller", *caller);
  return (*subject.function())(arguments);
}

Arguments Interpreter::evaluate_arguments(const Expression& call, const Scope& scope) {
  Arguments arguments;
  const auto add_named = [&](const Value& key, const Value& value) {
    spend_on_entry(key, budget_);
    arguments.named.set(key, value);
  };
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    Value value = evaluate(argument, scope);
    if (argument.keyword.empty()) {
      arguments.positional.push_back(std::move(value));
    } else if (argument.keyword == "*") {
      for (const Value& item : items_of(value, budget_)) arguments.positional.push_back(item);
    } else if (argument.keyword == "**") {
      if (value.dict() == nullptr) value.reject("a dict");
      for (const auto& [key, item] : value.dict()->entries()) add_named(key, item);
    } else {
      add_named(Text(argument.keyword), value);
    }
  }
  return arguments;
}

}  // namespace tandem::jinja
