#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tandem::jinja {

struct Token {
  enum class Kind {
    kText,
    kOutputBegin,  // {{
    kOutputEnd,
    kBlockBegin,  // {%
    kBlockEnd,
    kName,
    kSymbol,
    kString,  // its escapes are resolved
    kInteger,
    kFloat,
    kEnd,
  };

  Kind kind = Kind::kEnd;
  std::string text;
  int line = 0;
};

// Drops comments, and white space as trim_blocks and lstrip_blocks do. The last token is kEnd.
std::vector<Token> tokenize(std::string_view source);

}  // namespace tandem::jinja
