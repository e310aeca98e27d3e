#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace tandem::jinja {
namespace {

struct Spelling {
  std::string_view symbol;
  Operator op;
  int level = 0;  // higher binds tighter
};

constexpr int kTightestLevel = 3;
constexpr auto kBinaryOperators = std::to_array<Spelling>({
    {"+", Operator::kAdd, 0},
    {"-", Operator::kSubtract, 0},
    {"~", Operator::kConcatenate, 1},
    {"*", Operator::kMultiply, 2},
    {"/", Operator::kDivide, 2},
    {"//", Operator::kFloorDivide, 2},
    {"%", Operator::kModulo, 2},
    {"**", Operator::kPower, kTightestLevel},
});

constexpr auto kComparisons = std::to_array<Spelling>({
    {"==", Operator::kEqual},
    {"!=", Operator::kNotEqual},
    {"<", Operator::kLess},
    {"<=", Operator::kLessOrEqual},
    {">", Operator::kGreater},
    {">=", Operator::kGreaterOrEqual},
    {"in", Operator::kIn},
});

// A long chain such as a + b + c makes a tall tree without any recursion in the parser.
void attach(Expression& parent, Expression operand) {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxNesting) fail("the template is nested too deeply");
  parent.operands.push_back(std::move(operand));
}

template <typename Number>
Number parse_number(const std::string& digits) {
  Number number{};
  if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec != std::errc()) {
    fail("the number {} is out of range", digits);
  }
  return number;
}

}  // namespace

const Token& TokenStream::peek(std::size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& TokenStream::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool TokenStream::sees(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::kName || token.kind == Token::Kind::kSymbol) &&
         token.text == word;
}

bool TokenStream::accept(std::string_view word) {
  if (!sees(word)) return false;
  next();
  return true;
}

void TokenStream::expect(std::string_view word) {
  if (!accept(word)) reject(fmt::format("'{}'", word));
}

const std::string& TokenStream::expect(Token::Kind kind, std::string_view description) {
  if (peek().kind != kind) reject(description);
  return next().text;
}

void TokenStream::reject(std::string_view expected) const {
  if (peek().kind == Token::Kind::kEnd) fail("expected {}, but the template ends", expected);
  fail("expected {}, but found '{}'", expected, peek().text);
}

template <typename... Operands>
Expression ExpressionParser::node(Kind kind, Operands... operands) const {
  Expression result{.kind = kind, .line = tokens_.line()};
  (attach(result, std::move(operands)), ...);
  return result;
}

template <typename ParseItem>
Expression ExpressionParser::comma_separated(const ParseItem& parse_item) {
  Expression first = parse_item();
  if (!tokens_.sees(",")) return first;
  Expression items = node(Kind::kTuple, std::move(first));
  const auto at_end = [&] {
    const Token::Kind kind = tokens_.peek().kind;
    return tokens_.sees(")") || kind == Token::Kind::kBlockEnd || kind == Token::Kind::kOutputEnd;
  };
  while (tokens_.accept(",") && !at_end()) attach(items, parse_item());
  return items;
}

template <typename ParseItem>
void ExpressionParser::items_until(std::string_view closer, const ParseItem& parse_item) {
  while (!tokens_.sees(closer)) {
    parse_item();
    if (!tokens_.accept(",")) break;
  }
  tokens_.expect(closer);
}

Expression ExpressionParser::literal(Value value) const {
  return {.line = tokens_.line(), .literal = std::move(value)};
}

Expression ExpressionParser::tuple(bool with_conditional) {
  return comma_separated([&] { return with_conditional ? expression() : disjunction(); });
}

Expression ExpressionParser::target() {
  const DepthGuard guard(depth_, kMaxNesting);
  return comma_separated([&] {
    if (tokens_.accept("(")) {
      Expression inner = target();
      tokens_.expect(")");
      return inner;
    }
    Expression variable = node(Kind::kVariable);
    variable.name = tokens_.expect(Token::Kind::kName, "a variable");
    if (!tokens_.accept(".")) return variable;
    Expression attribute = node(Kind::kAttribute, std::move(variable));
    attribute.name = tokens_.expect(Token::Kind::kName, "an attribute");
    return attribute;
  });
}

Expression ExpressionParser::expression() {
  const DepthGuard guard(depth_, kMaxNesting);
  Expression value = disjunction();
  while (tokens_.accept("if")) {
    Expression condition = disjunction();
    Expression otherwise = tokens_.accept("else") ? expression() : literal(Value());
    value = node(Kind::kConditional, std::move(condition), std::move(value), std::move(otherwise));
  }
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (tokens_.accept("or")) left = node(Kind::kOr, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (tokens_.accept("and")) left = node(Kind::kAnd, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  if (!tokens_.accept("not")) return comparison();
  const DepthGuard guard(depth_, kMaxNesting);
  return node(Kind::kNot, negation());
}

std::optional<Operator> ExpressionParser::comparison_operator() {
  for (const Spelling& spelling : kComparisons) {
    if (tokens_.accept(spelling.symbol)) return spelling.op;
  }
  if (!tokens_.accept("not")) return std::nullopt;
  tokens_.expect("in");
  return Operator::kNotIn;
}

Expression ExpressionParser::comparison() {
  Expression first = binary(0);
  std::optional<Operator> op = comparison_operator();
  if (!op) return first;
  Expression chain = node(Kind::kComparison, std::move(first));
  for (; op; op = comparison_operator()) {
    chain.operators.push_back(*op);
    attach(chain, binary(0));
  }
  return chain;
}

Expression ExpressionParser::binary(int level) {
  if (level > kTightestLevel) return filters_and_tests(unary());
  Expression left = binary(level + 1);
  while (true) {
    const auto* spelling = std::ranges::find_if(kBinaryOperators, [&](const Spelling& candidate) {
      return candidate.level == level && tokens_.sees(candidate.symbol);
    });
    if (spelling == kBinaryOperators.end()) return left;
    tokens_.next();
    left = node(Kind::kBinary, std::move(left), binary(level + 1));
    left.operators = {spelling->op};
  }
}

Expression ExpressionParser::unary() {
  const DepthGuard guard(depth_, kMaxNesting);
  if (tokens_.accept("-")) return node(Kind::kNegative, unary());
  return tokens_.accept("+") ? unary() : postfix(primary());
}

Expression ExpressionParser::filters_and_tests(Expression value) {
  while (true) {
    if (tokens_.accept("|")) {
      value = filter(std::move(value));
    } else if (tokens_.accept("is")) {
      value =
          tokens_.accept("not") ? node(Kind::kNot, test(std::move(value))) : test(std::move(value));
    } else {
      return value;
    }
  }
}

Expression ExpressionParser::filter(Expression value) {
  Expression call = node(Kind::kFilter, std::move(value));
  call.name = tokens_.expect(Token::Kind::kName, "a filter");
  if (tokens_.accept("(")) arguments(call);
  return call;
}

Expression ExpressionParser::test(Expression value) {
  Expression call = node(Kind::kTest, std::move(value));
  call.name = tokens_.expect(Token::Kind::kName, "a test");
  // One argument may follow without parentheses, as in `n is divisibleby 3`.
  const Token::Kind kind = tokens_.peek().kind;
  const bool is_keyword = tokens_.sees("and") || tokens_.sees("or") || tokens_.sees("if") ||
                          tokens_.sees("else") || tokens_.sees("is");
  const bool starts_value = (kind == Token::Kind::kName && !is_keyword) || tokens_.sees("[") ||
                            tokens_.sees("{") || kind == Token::Kind::kString ||
                            kind == Token::Kind::kInteger || kind == Token::Kind::kFloat;
  if (tokens_.accept("(")) {
    arguments(call);
  } else if (starts_value) {
    attach(call, postfix(primary()));
  }
  return call;
}

Expression ExpressionParser::postfix(Expression value) {
  while (true) {
    if (tokens_.accept("[")) {
      value = subscript(std::move(value));
    } else if (tokens_.accept("(")) {
      value = node(Kind::kCall, std::move(value));
      arguments(value);
    } else if (!tokens_.accept(".")) {
      return value;
    } else if (tokens_.peek().kind == Token::Kind::kInteger) {
      value = node(Kind::kItem, std::move(value), number());
    } else {
      value = node(Kind::kAttribute, std::move(value));
      value.name = tokens_.expect(Token::Kind::kName, "an attribute");
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] {
    return tokens_.sees(":") || tokens_.sees("]") ? literal(None{}) : expression();
  };
  Expression result = node(Kind::kItem, std::move(object));
  attach(result, tokens_.sees(":") ? literal(None{}) : expression());
  if (tokens_.accept(":")) {
    result.kind = Kind::kSlice;
    attach(result, bound());
    attach(result, tokens_.accept(":") ? bound() : literal(None{}));
  }
  tokens_.expect("]");
  return result;
}

void ExpressionParser::arguments(Expression& call) {
  items_until(")", [&] {
    std::string keyword;
    if (tokens_.sees("*") || tokens_.sees("**")) {
      keyword = tokens_.next().text;
    } else if (tokens_.sees("=", 1)) {
      keyword = tokens_.expect(Token::Kind::kName, "an argument's name");
      tokens_.next();
    }
    attach(call, expression());
    call.operands.back().keyword = keyword;
  });
}

Expression ExpressionParser::primary() {
  const Token::Kind kind = tokens_.peek().kind;
  if (kind == Token::Kind::kName) return name();
  if (kind == Token::Kind::kInteger || kind == Token::Kind::kFloat) return number();
  if (kind != Token::Kind::kString) return collection();
  Text text;
  while (tokens_.peek().kind == Token::Kind::kString) text.append(tokens_.next().text);
  return literal(std::move(text));
}

Expression ExpressionParser::name() {
  if (tokens_.accept("true") || tokens_.accept("True")) return literal(true);
  if (tokens_.accept("false") || tokens_.accept("False")) return literal(false);
  if (tokens_.accept("none") || tokens_.accept("None")) return literal(None{});
  Expression variable = node(Kind::kVariable);
  variable.name = tokens_.next().text;
  return variable;
}

Expression ExpressionParser::number() {
  const Token& token = tokens_.next();
  if (token.kind == Token::Kind::kFloat) return literal(parse_number<double>(token.text));
  return literal(parse_number<std::int64_t>(token.text));
}

Expression ExpressionParser::collection() {
  Expression result = node(Kind::kTuple);
  if (tokens_.accept("(")) {
    if (!tokens_.sees(")")) result = tuple();
    tokens_.expect(")");
  } else if (tokens_.accept("[")) {
    result.kind = Kind::kList;
    items_until("]", [&] { attach(result, expression()); });
  } else if (tokens_.accept("{")) {
    result.kind = Kind::kDict;
    items_until("}", [&] {
      attach(result, expression());
      tokens_.expect(":");
      attach(result, expression());
    });
  } else {
    tokens_.reject("an expression");
  }
  return result;
}

}  // namespace tandem::jinja
