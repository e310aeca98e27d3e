#include "text/jinja/parser.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "text/jinja/expression_parser.h"

namespace tandem::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(TokenStream& tokens) : tokens_(tokens), parser_(tokens) {}

  // Stops at the name of the first tag that is in `closers`, or with none at the template's end.
  Block block(std::initializer_list<std::string_view> closers) {
    const DepthGuard guard(depth_, kMaxNesting);
    Block statements;
    while (tokens_.peek().kind != Token::Kind::kEnd) {
      const Token& token = tokens_.next();
      if (token.kind == Token::Kind::kText) {
        statements.emplace_back().expressions.push_back(parser_.literal(Text(token.text)));
      } else if (token.kind == Token::Kind::kOutputBegin) {
        statements.emplace_back().expressions.push_back(parser_.tuple());
        tokens_.expect(Token::Kind::kOutputEnd, "'}}'");
      } else if (std::ranges::any_of(closers, [&](auto name) { return tokens_.sees(name); })) {
        return statements;
      } else {
        statements.push_back(statement());
        end_tag();
      }
    }
    if (closers.size() > 0) tokens_.reject(fmt::format("'{}'", *closers.begin()));
    return statements;
  }

 private:
  using Kind = Statement::Kind;

  void end_tag() { tokens_.expect(Token::Kind::kBlockEnd, "'%}'"); }

  Block body(std::initializer_list<std::string_view> closers) {
    tokens_.accept(":");
    end_tag();
    return block(closers);
  }

  // A body whose output is collected, so that `break` cannot leave it.
  Block closed_body(std::string_view closer) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    Block statements = body({closer});
    in_loop_ = was_in_loop;
    tokens_.next();
    return statements;
  }

  Statement statement() {
    if (tokens_.accept("if")) return if_statement();
    if (tokens_.accept("for")) return for_statement();
    if (tokens_.accept("set")) return set_statement();
    if (tokens_.accept("macro")) return macro_statement();
    if (tokens_.accept("call")) return call_statement();
    if (tokens_.accept("filter")) return filter_statement();
    if (tokens_.accept("with")) return with_statement("endwith");
    // transformers marks the assistant's words with it, for training.
    if (tokens_.accept("generation")) return with_statement("endgeneration");
    if (tokens_.sees("break") || tokens_.sees("continue")) {
      if (!in_loop_) fail("'{}' is outside a loop", tokens_.peek().text);
      return {tokens_.next().text == "break" ? Kind::kBreak : Kind::kContinue};
    }
    fail("the tag '{}' is not supported here", tokens_.peek().text);
  }

  Statement if_statement() {
    Statement statement{Kind::kIf};
    do {
      statement.expressions.push_back(parser_.tuple(/*with_conditional=*/false));
      statement.blocks.push_back(body({"endif", "elif", "else"}));
    } while (tokens_.accept("elif"));
    statement.blocks.push_back(tokens_.accept("else") ? body({"endif"}) : Block());
    tokens_.next();
    return statement;
  }

  Statement for_statement() {
    Statement statement{Kind::kFor};
    statement.expressions.push_back(parser_.target());
    tokens_.expect("in");
    statement.expressions.push_back(parser_.tuple(/*with_conditional=*/false));
    if (tokens_.accept("if")) statement.expressions.push_back(parser_.expression());
    const bool was_in_loop = std::exchange(in_loop_, true);
    statement.blocks.push_back(body({"endfor", "else"}));
    in_loop_ = was_in_loop;
    statement.blocks.push_back(tokens_.accept("else") ? body({"endfor"}) : Block());
    tokens_.next();
    return statement;
  }

  Expression filtered_output(bool starts_with_filter) {
    Expression value{.kind = Expression::Kind::kBlockOutput, .line = tokens_.line()};
    if (starts_with_filter) value = parser_.filter(std::move(value));
    while (tokens_.accept("|")) value = parser_.filter(std::move(value));
    return value;
  }

  Statement set_statement() {
    Statement statement{Kind::kSet};
    statement.expressions.push_back(parser_.target());
    if (tokens_.accept("=")) {
      statement.expressions.push_back(parser_.tuple());
    } else {
      statement.expressions.push_back(filtered_output(/*starts_with_filter=*/false));
      statement.blocks.push_back(closed_body("endset"));
    }
    return statement;
  }

  Statement filter_statement() {
    Statement statement{Kind::kFilter};
    statement.expressions.push_back(filtered_output(/*starts_with_filter=*/true));
    statement.blocks.push_back(closed_body("endfilter"));
    return statement;
  }

  Statement with_statement(std::string_view closer) {
    Statement statement{Kind::kWith};
    while (tokens_.peek().kind != Token::Kind::kBlockEnd) {
      if (!statement.expressions.empty()) tokens_.expect(",");
      statement.expressions.push_back(parser_.target());
      tokens_.expect("=");
      statement.expressions.push_back(parser_.expression());
    }
    statement.blocks.push_back(body({closer}));
    tokens_.next();
    return statement;
  }

  std::vector<Parameter> parameters() {
    std::vector<Parameter> list;
    tokens_.expect("(");
    while (!tokens_.sees(")")) {
      list.push_back({tokens_.expect(Token::Kind::kName, "a parameter")});
      if (tokens_.accept("=")) list.back().fallback = parser_.expression();
      if (!tokens_.accept(",")) break;
    }
    tokens_.expect(")");
    return list;
  }

  Statement macro_statement() {
    Statement statement{Kind::kMacro};
    statement.expressions.push_back(parser_.target());
    statement.parameters = parameters();
    statement.blocks.push_back(closed_body("endmacro"));
    return statement;
  }

  Statement call_statement() {
    Statement statement{Kind::kCall};
    if (tokens_.sees("(")) statement.parameters = parameters();
    statement.expressions.push_back(parser_.expression());
    if (statement.expressions[0].kind != Expression::Kind::kCall) fail("'call' needs a call");
    statement.blocks.push_back(closed_body("endcall"));
    return statement;
  }

  TokenStream& tokens_;
  ExpressionParser parser_;
  int depth_ = 0;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) {
  TokenStream tokens(tokenize(source));
  try {
    return StatementParser(tokens).block({});
  } catch (const Error& error) {
    fail("line {}: {}", tokens.line(), error.what());
  }
}

}  // namespace tandem::jinja
