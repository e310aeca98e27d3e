#include "grammar/ebnf/gbnf.h"

#include <algorithm>
#include <charconv>
#include <map>

#include "text/utf8.h"

namespace tandem::grammar {
namespace {

class GbnfReader {
 public:
  GbnfReader(std::string_view text, RuleSet& rules) : text_(text), rest_(text), rules_(rules) {}

  Rule read() {
    const Rule root = named("root").rule;
    for (skip_blanks(); !rest_.empty();) {
      if (!at_definition()) refuse("no 'name ::='");
      Named& entry = named(take_name());
      if (std::exchange(entry.is_defined, true)) refuse("a second definition of a rule");
      take("::=");
      rules_.define(entry.rule, choices(0));
    }
    for (const auto& [name, entry] : names_) {
      if (!entry.is_defined) fail("it has no rule '{}'", name);
    }
    return root;
  }

 private:
  static constexpr int kMostDepth = 64;

  struct Named {
    Rule rule{};
    bool is_defined = false;
  };

  [[noreturn]] void refuse(std::string_view what) const {
    fail("it has {} in line {}", what, 1 + std::count(text_.begin(), rest_.begin(), '\n'));
  }

  Named& named(std::string_view name) {
    const auto [entry, is_new] = names_.try_emplace(name);
    if (is_new) entry->second.rule = rules_.declare();
    return entry->second;
  }

  bool sees_one_of(std::string_view letters) const {
    return !rest_.empty() && letters.find(rest_[0]) != letters.npos;
  }

  void skip_blanks() {
    while (sees_one_of(" \t\r\n#"))
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
  }

  bool take_exactly(std::string_view text) {
    const bool found = rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }

  bool take(std::string_view text) {
    const bool found = take_exactly(text);
    skip_blanks();
    return found;
  }

  std::string_view take_name() {
    const std::string_view name =
        rest_.substr(0, rest_.find_first_not_of(
                            "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"));
    take(name);
    return name;
  }

  bool at_definition() {
    const std::string_view before = rest_;
    const bool found = !take_name().empty() && rest_.starts_with("::=");
    rest_ = before;
    return found;
  }

  std::optional<int> take_count() {
    int count = 0;
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), count);
    if (error != std::errc() || count < 0) return std::nullopt;
    take({rest_.begin(), end});
    return count;
  }

  char32_t take_character() {
    constexpr std::string_view kLetters = "tnrxuU";
    if (rest_.empty()) refuse("an early end");
    const bool escaped = rest_.size() > 1 && take_exactly("\\");
    const Utf8Character next = first_character(rest_);
    const std::size_t letter = escaped ? kLetters.find(rest_[0]) : kLetters.npos;
    if (escaped && letter == kLetters.npos &&
        std::isalnum(static_cast<unsigned char>(rest_[0])) != 0)
      refuse("an unknown escape");
    rest_.remove_prefix(next.size);
    if (letter == kLetters.npos) return next.code;
    if (letter < 3) return U"\t\n\r"[letter];
    const std::size_t size = 2U << (letter - 3);
    const std::string_view digits = rest_.substr(0, size);
    std::uint32_t code = 0;
    if (std::from_chars(digits.begin(), digits.end(), code, 16).ptr != digits.end() ||
        digits.size() < size || code > kLastCharacter)
      refuse("an escape that is no character's code");
    rest_.remove_prefix(size);
    return code;
  }

  Choices choices(int depth) {
    if (depth > kMostDepth) refuse(fmt::format("groups over {} deep", kMostDepth));
    Choices all;
    do {
      rules_.budget().spend(8);
      Symbols& symbols = all.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')' && !at_definition()) {
        rules_.budget().spend(16);
        symbols.push_back(repeated(element(depth)));
      }
    } while (take("|"));
    return all;
  }

  Symbol element(int depth) {
    if (take_exactly("\"")) {
      std::string text;
      while (!rest_.starts_with('"')) {
        const char32_t code = take_character();
        if (code == 0 || !CharSet::all().contains(code)) refuse("a NUL or a surrogate");
        append_utf8(text, code);
      }
      take("\"");
      return text;
    }
    if (take_exactly("[")) return bracketed();
    if (take(".")) return CharSet::all();
    if (take("(")) {
      const Rule group = rules_.add(choices(depth + 1));
      if (!take(")")) refuse("a ( that is not closed");
      return group;
    }
    if (rest_.starts_with('<') || rest_.starts_with("!<"))
      refuse("a token, which is not supported,");
    const std::string_view name = take_name();
    if (name.empty()) refuse("an unexpected character");
    return named(name).rule;
  }

  CharSet bracketed() {
    const bool negated = take_exactly("^");
    std::vector<CharRange> ranges;
    while (!rest_.starts_with(']')) {
      const char32_t first = take_character();
      ranges.push_back(
          {first, !rest_.starts_with("-]") && take_exactly("-") ? take_character() : first});
    }
    take("]");
    return negated ? ~CharSet(ranges) : CharSet(ranges);
  }

  Symbol repeated(Symbol symbol) {
    while (sees_one_of("*+?{")) {
      const char sign = rest_[0];
      take(rest_.substr(0, 1));
      std::optional<int> least = sign == '+' ? 1 : 0;
      std::optional<int> most = sign == '?' ? std::optional(1) : std::nullopt;
      if (sign == '{') {
        least = take_count();
        most = take(",") ? take_count() : least;
      }
      if (!least || most.value_or(*least) < *least || (sign == '{' && !take("}")))
        refuse("malformed counts");
      symbol = rules_.repeat(symbol, *least, most);
    }
    return symbol;
  }

  std::string_view text_;
  std::string_view rest_;
  RuleSet& rules_;
  std::map<std::string_view, Named> names_;
};

}  // namespace

Rule read_gbnf(std::string_view text, RuleSet& rules) { return GbnfReader(text, rules).read(); }

}  // namespace tandem::grammar
