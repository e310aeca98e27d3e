#include <algorithm>
#include <utility>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/printing.h"

namespace tandem::jinja {

Interpreter::Interpreter(const Dict& variables, Budget budget)
    : variables_(variables), budget_(budget), globals_(make_globals(budget_, namespaces_)) {}

Text Interpreter::render(const Block& statements) {
  Text out;
  execute(statements, *std::make_shared<Scope>(nullptr), out);
  return out;
}

Interpreter::Flow Interpreter::execute(const Block& statements, Scope& scope, Text& out) {
  const DepthGuard guard(depth_, kMaxDepth);
  for (const Statement& statement : statements) {
    budget_.spend_steps(1);
    if (!statement.expressions.empty()) line_ = statement.expressions[0].line;
    if (const Flow flow = execute(statement, scope, out); flow != Flow::kNormal) return flow;
  }
  return Flow::kNormal;
}

Interpreter::Flow Interpreter::execute(const Statement& statement, Scope& scope, Text& out) {
  switch (statement.kind) {
    case Statement::Kind::kOutput:
    case Statement::Kind::kFilter:
      append_str(out, last_value(statement, scope), budget_);
      break;
    case Statement::Kind::kSet:
      assign(statement.expressions[0], last_value(statement, scope), scope);
      break;
    case Statement::Kind::kMacro:
      assign(statement.expressions[0], make_macro(statement, scope), scope);
      break;
    case Statement::Kind::kCall: {
      const Value caller = make_macro(statement, scope);
      append_str(out, evaluate_call(statement.expressions[0], scope, &caller), budget_);
      break;
    }
    case Statement::Kind::kIf:
      return execute_if(statement, scope, out);
    case Statement::Kind::kFor:
      return execute_for(statement, scope, out);
    case Statement::Kind::kWith:
      return execute_with(statement, scope, out);
    case Statement::Kind::kBreak:
      return Flow::kBreak;
    case Statement::Kind::kContinue:
      return Flow::kContinue;
  }
  return Flow::kNormal;
}

// The statement's last expression, which may stand on the output of its body.
Value Interpreter::last_value(const Statement& statement, const Scope& scope) {
  if (!statement.blocks.empty()) {
    Text output;
    execute(statement.blocks[0], *std::make_shared<Scope>(&scope), output);
    block_output_ = std::move(output);
  }
  return evaluate(statement.expressions.back(), scope);
}

Interpreter::Flow Interpreter::execute_if(const Statement& statement, Scope& scope, Text& out) {
  std::size_t branch = 0;
  while (branch < statement.expressions.size() &&
         !evaluate(statement.expressions[branch], scope).truthy()) {
    ++branch;
  }
  return execute(statement.blocks[branch], scope, out);
}

List Interpreter::loop_items(const Statement& statement, const Scope& scope) {
  List list{items_of(evaluate(statement.expressions[1], scope), budget_)};
  if (statement.expressions.size() < 3) return list;
  std::erase_if(list.items, [&](const Value& item) {
    Scope trial(&scope);
    assign(statement.expressions[0], item, trial);
    return !evaluate(statement.expressions[2], trial).truthy();
  });
  return list;
}

Interpreter::Flow Interpreter::execute_for(const Statement& statement, Scope& scope, Text& out) {
  const Value list = loop_items(statement, scope);
  const std::vector<Value>& items = list.list()->items;
  if (items.empty()) return execute(statement.blocks[1], *std::make_shared<Scope>(&scope), out);
  for (std::size_t index = 0; index < items.size(); ++index) {
    budget_.spend_steps(1);
    const auto turn = std::make_shared<Scope>(&scope);
    turn->variables.emplace("loop", Loop{list, index});
    assign(statement.expressions[0], items[index], *turn);
    if (execute(statement.blocks[0], *turn, out) == Flow::kBreak) break;
  }
  return Flow::kNormal;
}

Interpreter::Flow Interpreter::execute_with(const Statement& statement, Scope& scope, Text& out) {
  const auto inner = std::make_shared<Scope>(&scope);
  for (std::size_t i = 0; i < statement.expressions.size(); i += 2) {
    assign(statement.expressions[i], evaluate(statement.expressions[i + 1], scope), *inner);
  }
  return execute(statement.blocks[0], *inner, out);
}

void Interpreter::assign(const Expression& target, Value value, Scope& scope) {
  budget_.spend_bytes(target.name.size());
  if (target.kind == Expression::Kind::kVariable) {
    scope.variables.insert_or_assign(target.name, std::move(value));
  } else if (target.kind == Expression::Kind::kAttribute) {
    const Value object = evaluate(target.operands[0], scope);
    if (!object.is<Namespace>()) object.reject("a namespace");
    object.as<Namespace>().attributes->set(target.name, std::move(value));
  } else {
    const std::vector<Value> items = items_of(value, budget_);
    if (items.size() != target.operands.size()) {
      fail("cannot unpack {} values into {} variables", items.size(), target.operands.size());
    }
    for (std::size_t i = 0; i < items.size(); ++i) assign(target.operands[i], items[i], scope);
  }
}

Value Interpreter::make_macro(const Statement& definition, Scope& scope) {
  // The scope holds the macro, so a strong reference back would leak both.
  const auto macro = [this, &definition,
                      home = scope.weak_from_this()](const Arguments& arguments) {
    if (home.expired()) fail("a macro is called after the block that defined it has ended");
    const int calling_line = line_;
    Value output = call_macro(definition, *home.lock(), arguments);
    line_ = calling_line;
    return output;
  };
  return {macro, Value()};
}

Value Interpreter::call_macro(const Statement& definition, const Scope& home,
                              const Arguments& arguments) {
  const std::vector<Parameter>& parameters = definition.parameters;
  budget_.spend_steps(kStepsPerAllocation +
                      parameters.size() * (1 + arguments.named.entries().size()));
  const auto scope = std::make_shared<Scope>(&home);

  const std::size_t taken = std::min(parameters.size(), arguments.positional.size());
  List varargs{{arguments.positional.begin() + taken, arguments.positional.end()},
               List::Kind::kTuple};
  Dict kwargs;
  for (const auto& [key, value] : arguments.named.entries()) {
    const std::string& name = key.string().str();
    if (name == "caller") {
      scope->variables.emplace("caller", value);
    } else if (std::ranges::find(parameters, name, &Parameter::name) == parameters.end()) {
      kwargs.set(key, value);
    }
  }
  scope->variables.emplace("varargs", std::move(varargs));
  scope->variables.emplace("kwargs", std::move(kwargs));

  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const auto& [name, fallback] = parameters[i];
    budget_.spend_bytes(name.size());
    const Value* given = arguments.find(i, name);
    scope->variables.insert_or_assign(name, given != nullptr ? *given
                                            : fallback       ? evaluate(*fallback, *scope)
                                                             : Value(Undefined{name}));
  }
  Text out;
  execute(definition.blocks[0], *scope, out);
  return out;
}

}  // namespace tandem::jinja
