#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace tandem::jinja {

// A position in the tokens. Its errors carry no line: whoever parses adds line().
class TokenStream {
 public:
  explicit TokenStream(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(std::size_t ahead = 0) const;
  const Token& next();
  int line() const { return peek().line; }

  // A `word` is a name or a symbol.
  bool sees(std::string_view word, std::size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const std::string& expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  std::vector<Token> tokens_;
  std::size_t position_ = 0;
};

// Recursive descent, with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(TokenStream& tokens) : tokens_(tokens) {}

  Expression expression();
  // An expression, or several that commas make a tuple. `a if b` can be left to the caller.
  Expression tuple(bool with_conditional = true);
  // What can be assigned to: a variable, a namespace's attribute, or a tuple of targets.
  Expression target();
  // Applies the filter that comes next, after the `|`, to `value`.
  Expression filter(Expression value);
  Expression literal(Value value) const;

 private:
  using Kind = Expression::Kind;

  template <typename... Operands>
  Expression node(Kind kind, Operands... operands) const;
  template <typename ParseItem>
  Expression comma_separated(const ParseItem& parse_item);
  template <typename ParseItem>
  void items_until(std::string_view closer, const ParseItem& parse_item);

  Expression disjunction();
  Expression conjunction();
  Expression negation();
  Expression comparison();
  std::optional<Operator> comparison_operator();
  Expression binary(int level);
  Expression unary();
  Expression filters_and_tests(Expression value);
  Expression test(Expression value);
  Expression postfix(Expression value);
  Expression subscript(Expression object);
  void arguments(Expression& call);
  Expression primary();
  Expression name();
  Expression number();
  Expression collection();

  TokenStream& tokens_;
  int depth_ = 0;
};

}  // namespace tandem::jinja
