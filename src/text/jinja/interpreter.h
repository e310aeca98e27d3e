#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string_view>

#include "text/jinja/budget.h"
#include "text/jinja/syntax.h"

namespace tandem::jinja {

// The variables of the template, of one turn of a loop, or of one call of a macro. Only running
// code owns a scope, so a live scope's parent is alive too.
struct Scope : std::enable_shared_from_this<Scope> {
  explicit Scope(const Scope* outer) : parent(outer) {}

  const Scope* parent;
  std::map<std::string_view, Value> variables;  // the names belong to the syntax tree
};

// One rendering.
class Interpreter {
 public:
  Interpreter(const Dict& variables, Budget budget);
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  Text render(const Block& statements);
  // Where it is, or where it failed.
  int line() const { return line_; }

 private:
  enum class Flow { kNormal, kBreak, kContinue };

  // Statements are in execute.cc.
  Flow execute(const Block& statements, Scope& scope, Text& out);
  Flow execute(const Statement& statement, Scope& scope, Text& out);
  Flow execute_if(const Statement& statement, Scope& scope, Text& out);
  Flow execute_for(const Statement& statement, Scope& scope, Text& out);
  Flow execute_with(const Statement& statement, Scope& scope, Text& out);
  List loop_items(const Statement& statement, const Scope& scope);
  Value last_value(const Statement& statement, const Scope& scope);
  void assign(const Expression& target, Value value, Scope& scope);
  Value make_macro(const Statement& definition, Scope& scope);
  Value call_macro(const Statement& definition, const Scope& home, const Arguments& arguments);

  // Expressions are in evaluate.cc.
  Value evaluate(const Expression& expression, const Scope& scope);
  Value compute(const Expression& expression, const Scope& scope);
  Value look_up(std::string_view name, const Scope& scope);
  Value evaluate_collection(const Expression& expression, const Scope& scope);
  Value evaluate_access(const Expression& expression, const Scope& scope);
  Value evaluate_comparison(const Expression& expression, const Scope& scope);
  // Also for filters and tests. `caller` is the body of a call block, if any.
  Value evaluate_call(const Expression& expression, const Scope& scope,
                      const Value* caller = nullptr);
  Arguments evaluate_arguments(const Expression& call, const Scope& scope);

  const Dict& variables_;
  Budget budget_;
  std::deque<Dict> namespaces_;
  Dict globals_;
  Value block_output_;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace tandem::jinja
