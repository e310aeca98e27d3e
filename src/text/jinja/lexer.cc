#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "base/error.h"
#include "text/jinja/strings.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

using Kind = Token::Kind;

constexpr std::size_t kNotFound = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_name(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

// Jinja reads every kind of line ending as \n, and drops one at the very end.
std::string normalize_newlines(std::string_view source) {
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The size of the tag `{% name %}` that `text` starts with, or 0.
std::size_t bare_tag_size(std::string_view text, std::string_view name) {
  std::string_view rest = text;
  if (!take(rest, "{%-") && !take(rest, "{%+") && !take(rest, "{%")) return 0;
  rest = strip_spaces(rest, Side::kLeft);
  if (!take(rest, name)) return 0;
  rest = strip_spaces(rest, Side::kLeft);
  return take(rest, "-%}") || take(rest, "+%}") || take(rest, "%}") ? text.size() - rest.size() : 0;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : rest_(source) {}

  std::vector<Token> run() {
    while (read_text(find_tag())) {
      if (const std::size_t size = bare_tag_size(rest_, "raw")) {
        read_raw(size);
      } else if (rest_.starts_with("{#")) {
        skip_comment();
      } else {
        read_tag();
      }
    }
    emit(Kind::kEnd, "");
    return std::move(tokens_);
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const { fail("line {}: {}", line_, reason); }

  void emit(Kind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }
  char peek(std::size_t ahead = 0) const { return ahead < rest_.size() ? rest_[ahead] : '\0'; }

  std::string_view advance(std::size_t size) {
    const std::string_view passed = rest_.substr(0, size);
    rest_.remove_prefix(passed.size());
    line_ += std::ranges::count(passed, '\n');
    if (!passed.empty()) previous_ = passed.back();
    return passed;
  }

  void skip_spaces() { advance(rest_.size() - strip_spaces(rest_, Side::kLeft).size()); }

  std::size_t find_tag() const {
    std::size_t at = rest_.find('{');
    while (at != kNotFound && std::string_view("{%#").find(peek(at + 1)) == kNotFound) {
      at = rest_.find('{', at + 1);
    }
    return at;
  }

  // Reads the text before the tag at `tag`, and says whether there is such a tag.
  bool read_text(std::size_t tag) {
    std::string_view text = rest_.substr(0, tag);
    if (tag != kNotFound && peek(tag + 2) == '-') {
      text = strip_spaces(text, Side::kRight);
    } else if (tag != kNotFound && peek(tag + 1) != '{' && peek(tag + 2) != '+') {
      const std::size_t line_start = text.rfind('\n') + 1;
      const bool indented = strip_spaces(text.substr(line_start), Side::kLeft).empty();
      if (indented && (line_start > 0 || previous_ == '\n')) text = text.substr(0, line_start);
    }
    if (!text.empty()) emit(Kind::kText, text);
    advance(tag);
    return tag != kNotFound;
  }

  // Passes `size` bytes that end a tag, and the white space that the tag takes with it.
  void close_tag(std::size_t size, bool trims_newline) {
    const std::string_view passed = advance(size);
    const char sign = passed.size() > 2 ? passed[passed.size() - 3] : ' ';
    if (sign == '-') {
      skip_spaces();
    } else if (trims_newline && sign != '+' && peek() == '\n') {
      advance(1);
    }
  }

  void open_tag() { advance(peek(2) == '-' || peek(2) == '+' ? 3 : 2); }

  void skip_comment() {
    open_tag();
    const std::size_t end = rest_.find("#}");
    if (end == kNotFound) refuse("the comment is not closed");
    close_tag(end + 2, /*trims_newline=*/true);
  }

  void read_raw(std::size_t tag_size) {
    close_tag(tag_size, /*trims_newline=*/false);
    std::size_t end = rest_.find("{%");
    while (end != kNotFound && bare_tag_size(rest_.substr(end), "endraw") == 0) {
      end = rest_.find("{%", end + 1);
    }
    if (end == kNotFound) refuse("the raw block is not closed");
    read_text(end);
    close_tag(bare_tag_size(rest_, "endraw"), /*trims_newline=*/true);
  }

  void read_tag() {
    const bool is_block = peek(1) == '%';
    const std::string_view closer = is_block ? "%}" : "}}";
    emit(is_block ? Kind::kBlockBegin : Kind::kOutputBegin, rest_.substr(0, 2));
    open_tag();
    open_braces_ = 0;
    while (true) {
      skip_spaces();
      if (rest_.empty()) refuse("the tag is not closed");
      const std::size_t sign = peek() == '-' || (is_block && peek() == '+') ? 1 : 0;
      if (open_braces_ <= 0 && rest_.substr(sign).starts_with(closer)) {
        emit(is_block ? Kind::kBlockEnd : Kind::kOutputEnd, closer);
        close_tag(sign + 2, /*trims_newline=*/is_block);
        return;
      }
      read_token();
    }
  }

  void read_token() {
    if (peek() == '"' || peek() == '\'') {
      read_string();
    } else if (is_digit(peek())) {
      read_number();
    } else if (starts_name(peek())) {
      std::size_t size = 1;
      while (starts_name(peek(size)) || is_digit(peek(size))) ++size;
      if (size > kLongestName) refuse("a name is too long");
      emit(Kind::kName, advance(size));
    } else {
      read_symbol();
    }
  }

  void read_symbol() {
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="}) {
      if (!rest_.starts_with(symbol)) continue;
      emit(Kind::kSymbol, advance(2));
      return;
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(peek()) == kNotFound) {
      refuse(fmt::format("unexpected '{}'", rest_.substr(0, first_character(rest_).size)));
    }
    if (peek() == '{' || peek() == '}') open_braces_ += peek() == '{' ? 1 : -1;
    emit(Kind::kSymbol, advance(1));
  }

  std::size_t end_of_digits(std::size_t at) const {
    while (is_digit(peek(at)) || (peek(at) == '_' && is_digit(peek(at + 1)))) ++at;
    return at;
  }

  void read_number() {
    const std::size_t integer_size = end_of_digits(0);
    std::size_t size = integer_size;
    // In `rows.0.1` the numbers are indices.
    if (previous_ != '.') {
      if (peek(size) == '.' && is_digit(peek(size + 1))) size = end_of_digits(size + 1);
      const std::size_t exponent = size + (peek(size + 1) == '+' || peek(size + 1) == '-' ? 2 : 1);
      const bool has_exponent =
          (peek(size) == 'e' || peek(size) == 'E') && is_digit(peek(exponent));
      if (has_exponent) size = end_of_digits(exponent);
    }
    std::string digits(advance(size));
    std::erase(digits, '_');
    emit(size == integer_size ? Kind::kInteger : Kind::kFloat, digits);
  }

  void read_string() {
    const int first_line = line_;
    const char quote = advance(1)[0];
    std::string text;
    while (peek() != quote) {
      if (rest_.empty()) fail("line {}: the string is not closed", first_line);
      if (advance(1) == "\\") {
        read_escape(text);
      } else {
        text += previous_;
      }
    }
    advance(1);
    tokens_.push_back({Kind::kString, std::move(text), first_line});
  }

  // Python's escapes. An unknown one keeps its backslash.
  void read_escape(std::string& text) {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    const char letter = peek();
    if (kLetters.find(letter) != kNotFound) {
      text += kMeanings[kLetters.find(advance(1))];
    } else if (letter == '\n') {
      advance(1);
    } else if (letter == 'x' || letter == 'u' || letter == 'U') {
      advance(1);
      append_utf8(text, read_code(letter == 'x' ? 2 : letter == 'u' ? 4 : 8, 16));
    } else if (letter >= '0' && letter <= '7') {
      append_utf8(
          text,
          read_code(std::min<std::size_t>(rest_.substr(0, 3).find_first_not_of("01234567"), 3), 8));
    } else {
      text += '\\';
    }
  }

  char32_t read_code(std::size_t size, int base) {
    const std::string_view digits = advance(size);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    const bool is_character = code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF);
    if (std::cmp_not_equal(end - digits.data(), size) || !is_character)
      refuse("a bad escape in a string");
    return code;
  }

  std::string_view rest_;
  char previous_ = '\n';
  int line_ = 1;
  int open_braces_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  if (!is_valid_utf8(source)) fail("the template is not valid UTF-8");
  return Lexer(normalize_newlines(source)).run();
}

}  // namespace tandem::jinja
