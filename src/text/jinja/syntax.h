#pragma once

#include <optional>
#include <string>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

// The syntax tree.
namespace tandem::jinja {

struct Expression {
  // The comments list the operands.
  enum class Kind {
    kLiteral,
    kVariable,
    kList,         // items...
    kTuple,        // items...
    kDict,         // key, value, key, value...
    kAttribute,    // object
    kItem,         // object, key
    kSlice,        // object, start, stop, step
    kCall,         // function, arguments...
    kFilter,       // value, arguments...
    kTest,         // value, arguments...
    kNot,          // value
    kNegative,     // value
    kAnd,          // left, right
    kOr,           // left, right
    kBinary,       // left, right
    kComparison,   // two or more, with an operator between each pair
    kConditional,  // condition, value if true, value if false
    kBlockOutput,  // none: stands for what the body of a set or filter block wrote
  };

  Kind kind = Kind::kLiteral;
  int line = 0;
  std::vector<Expression> operands;
  std::string name;  // of a variable, an attribute, a filter or a test
  Value literal;
  std::vector<Operator> operators;
  std::string keyword;  // as an argument: its name, or * or ** to spread it
  int height = 1;
};

struct Statement;
using Block = std::vector<Statement>;

struct Parameter {
  std::string name;
  std::optional<Expression> fallback;
};

struct Statement {
  // The comments list the expressions; then the blocks.
  enum class Kind {
    kOutput,  // value
    kIf,      // conditions...; one for each, and else
    kFor,     // target, items, condition; body, else
    kSet,     // target, value; the body, for a set block
    kFilter,  // value; body
    kWith,    // target, value, target, value...; body
    kMacro,   // target; body
    kCall,    // call; the body of `caller`
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kOutput;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  std::vector<Parameter> parameters;  // of a macro or a caller
};

}  // namespace tandem::jinja
