#include "grammar/automata/regex.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>

#include "grammar/automata/backtracking.h"
#include "text/unicode.h"
#include "text/utf8.h"

namespace tandem::grammar {
namespace {

constexpr std::size_t kMostPatternBytes = 64 << 10;
constexpr int kMostGroupDepth = 64;
constexpr int kNodeSteps = 32;

CharSet line_ends() { return {{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}; }

CharSet set_of_escape(char letter) {
  if (letter == 'd') return {{'0', '9'}};
  if (letter == 'w') return {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  return {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
          {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
}

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Budget& budget, bool dot_matches_all)
      : pattern_(pattern),
        rest_(pattern),
        budget_(budget),
        flags_{.dot_matches_all = dot_matches_all} {}

  Regex parse() {
    Regex regex = choice(0);
    if (!rest_.empty()) refuse("a ) that closes nothing");
    return regex;
  }

 private:
  struct Flags {
    bool ignores_case = false;
    bool dot_matches_all = false;
    bool multiline = false;
    bool ignores_blanks = false;
  };

  [[noreturn]] void refuse(std::string_view what) const {
    fail("it has {} at byte {}", what, pattern_.size() - rest_.size());
  }

  bool sees_one_of(std::string_view letters) const {
    return !rest_.empty() && letters.find(rest_[0]) != letters.npos;
  }

  bool take(std::string_view text) {
    const bool found = rest_.starts_with(text);
    if (found) rest_.remove_prefix(text.size());
    return found;
  }

  char32_t take_character() {
    if (rest_.empty()) refuse("an early end");
    const Utf8Character next = first_character(rest_);
    rest_.remove_prefix(next.size);
    return next.code;
  }

  std::string_view take_until(char closing) {
    const std::string_view text = rest_.substr(0, rest_.find(closing));
    if (text.size() == rest_.size()) refuse(fmt::format("no closing {}", closing));
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  std::optional<int> take_count() {
    int count = std::numeric_limits<int>::max();  // stays, if the count is larger
    const char* end = std::from_chars(rest_.begin(), rest_.end(), count).ptr;
    if (end == rest_.begin() || rest_.starts_with('-')) return std::nullopt;
    rest_.remove_prefix(end - rest_.begin());
    return count;
  }

  bool at_end_of_sequence() {
    while (flags_.ignores_blanks && sees_one_of(" \t\n\r#"))
      rest_.remove_prefix(rest_[0] == '#' ? std::min(rest_.find('\n'), rest_.size()) : 1);
    return rest_.empty() || rest_[0] == '|' || rest_[0] == ')';
  }

  Regex choice(int depth) {
    if (depth > kMostGroupDepth) refuse(fmt::format("groups over {} deep", kMostGroupDepth));
    Regex all{Regex::kChoice};
    do {
      Regex& sequence = all.parts.emplace_back();
      while (!at_end_of_sequence()) sequence.parts.push_back(repeated(atom(depth)));
      budget_.spend(kNodeSteps * (1 + sequence.parts.size()));
    } while (take("|"));
    return all;
  }

  // A brace that starts no counts is text.
  bool take_counts(Regex& repeat) {
    const std::string_view before = rest_;
    if (take("{")) {
      const std::optional<int> least = take_count();
      repeat.most = take(",") ? take_count() : least;
      repeat.least = least.value_or(0);
      if ((least || repeat.most) && take("}")) return true;
    }
    rest_ = before;
    return false;
  }

  Regex repeated(Regex part) {
    Regex repeat{Regex::kRepeat};
    if (at_end_of_sequence()) return part;
    if (take("+")) {
      repeat.least = 1;
    } else if (take("?")) {
      repeat.most = 1;
    } else if (!take("*") && !take_counts(repeat)) {
      return part;
    }
    if (repeat.least > repeat.most.value_or(repeat.least)) refuse("counts out of order");
    for (const char* manner : {"?", "+"}) {
      if (repeat.spelling.empty() && take(manner)) repeat.spelling = manner;
    }
    repeat.parts.push_back(std::move(part));
    return repeat;
  }

  Regex atom(int depth) {
    if (take("(")) return group(depth);
    if (take("[")) return chars(bracketed());
    if (take(".")) return chars(flags_.dot_matches_all ? CharSet::all() : ~line_ends());
    if (take("^")) return flags_.multiline ? assertion("(?m:^)") : Regex{Regex::kStart};
    if (take("$")) return flags_.multiline ? assertion("(?m:$)") : Regex{Regex::kEnd};
    if (take("\\")) return escaped();
    if (Regex repeat; sees_one_of("*+?") || take_counts(repeat)) refuse("nothing to repeat");
    return chars(in_both_cases(CharSet::one(take_character())));
  }

  Regex chars(CharSet set) {
    budget_.spend(2 * set.ranges().size());
    return {.kind = Regex::kChars, .chars = std::move(set)};
  }
  static Regex assertion(std::string spelling) {
    return {.kind = Regex::kAssertion, .spelling = std::move(spelling)};
  }
  Regex back_reference(std::string_view name) const {
    return {.kind = Regex::kBackReference,
            .spelling = fmt::format("(?{}:\\g{{{}}})", flags_.ignores_case ? "i" : "", name)};
  }

  Regex group(int depth) {
    if (take("?P=")) return back_reference(take_until(')'));
    if (take("?#")) {
      take_until(')');
      return {};
    }
    const Flags outer = flags_;
    Regex group{.kind = Regex::kGroup, .spelling = "("};
    for (const char* look : {"?=", "?!", "?<=", "?<!"}) {
      if (group.kind == Regex::kGroup && take(look)) group = assertion(std::string("(") + look);
    }
    if (group.kind == Regex::kGroup) {
      if (take("?<") || take("?P<")) {
        group.spelling = fmt::format("(?<{}>", take_until('>'));
      } else if (take("?>")) {
        group.spelling = "(?>";
      } else if (take("?")) {
        take_flags();
        if (take(")")) return {};  // they last to the end of the group around them
        if (!take(":")) refuse("an unknown kind of group");
        group.spelling = "(?:";
      }
    }
    group.parts.push_back(choice(depth + 1));
    if (!take(")")) refuse("a ( that is not closed");
    flags_ = outer;
    return group;
  }

  void take_flags() {
    for (bool on = true; sees_one_of("ismxu-"); rest_.remove_prefix(1)) {
      if (rest_[0] == '-') on = false;
      if (rest_[0] == 'i') flags_.ignores_case = on;
      if (rest_[0] == 's') flags_.dot_matches_all = on;
      if (rest_[0] == 'm') flags_.multiline = on;
      if (rest_[0] == 'x') flags_.ignores_blanks = on;
    }
  }

  Regex escaped() {
    if (take("A")) return {Regex::kStart};
    if (take("Z") || take("z")) return {Regex::kEnd};
    if (take("b")) return assertion("\\b");
    if (take("B")) return assertion("\\B");
    if (take("k<")) return back_reference(take_until('>'));
    if (sees_one_of("123456789")) return back_reference(std::to_string(take_count().value_or(0)));
    if (const auto set = take_named_set()) return chars(*set);
    return chars(in_both_cases(CharSet::one(take_escaped_character())));
  }

  // Behind a backslash.
  std::optional<CharSet> take_named_set() {
    if (!sees_one_of("dDwWsSpP")) return std::nullopt;
    const char32_t letter = take_character();
    const auto lower = static_cast<char>(to_lower(letter));
    const CharSet set = lower == 'p' ? take_property() : set_of_escape(lower);
    budget_.spend(4 * set.ranges().size());
    return is_upper(letter) ? ~set : set;
  }

  const CharSet& take_property() {
    const std::string name = take("{") ? std::string(take_until('}'))
                                       : std::string(1, static_cast<char>(take_character()));
    if (!properties_.contains(name)) {
      const std::optional<CharSet> set = characters_with_property(name, budget_);
      if (!set) refuse("an unknown Unicode property");
      properties_[name] = *set;
    }
    return properties_[name];
  }

  char32_t code_of(std::string_view digits) const {
    std::uint32_t code = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), code, 16);
    if (error != std::errc() || end != digits.end() || code > kLastCharacter)
      refuse("an escape that is no character's code");
    return code;
  }

  char32_t take_code(std::size_t digits) {
    if (take("{")) return code_of(take_until('}'));
    if (rest_.size() < digits) refuse("an early end");
    const char32_t code = code_of(rest_.substr(0, digits));
    rest_.remove_prefix(digits);
    return code;
  }

  char32_t take_escaped_character() {
    constexpr std::string_view kLetters = "tnvfrab0";
    constexpr std::string_view kControls{"\t\n\v\f\r\a\b\0", kLetters.size()};
    if (take("x")) return take_code(2);
    if (take("U")) return take_code(8);
    if (take("c")) return take_character() % 32;
    if (take("u")) {
      const char32_t code = take_code(4);
      const std::string_view before = rest_;
      if (code >> 10 != 0xD800 >> 10 || !take("\\u")) return code;
      const char32_t low = take_code(4);
      if (low >> 10 == 0xDC00 >> 10) return 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
      rest_ = before;
      return code;
    }
    const char32_t code = take_character();
    if (code > 'z' || !(is_letter(code) || is_decimal_digit(code))) return code;
    const std::size_t index = kLetters.find(static_cast<char>(code));
    if (index == kLetters.npos) refuse("an unknown escape");
    char32_t control = static_cast<unsigned char>(kControls[index]);
    for (int more = 2; code == '0' && more > 0 && sees_one_of("01234567"); --more)
      control = control * 8 + (take_character() - '0');
    return control;
  }

  CharSet bracketed() {
    const bool negated = take("^");
    std::vector<CharRange> ranges;
    std::vector<CharRange> named;
    // Nothing for a set such as \d, beside which a dash is text.
    const auto take_member = [&]() -> std::optional<char32_t> {
      if (rest_.empty()) refuse("a [ that is not closed");
      if (rest_.starts_with("[:") && rest_.substr(0, sizeof("[:xdigit:]")).find(":]") != rest_.npos)
        refuse("a POSIX class, which ECMA-262 lacks,");
      if (!take("\\")) return take_character();
      const std::optional<CharSet> set = take_named_set();
      if (!set) return take_escaped_character();
      named.insert(named.end(), set->ranges().begin(), set->ranges().end());
      return std::nullopt;
    };
    while (!take("]")) {
      const std::optional<char32_t> first = take_member();
      if (!first) continue;
      std::optional<char32_t> last = first;
      if (!rest_.starts_with("-]") && take("-")) last = take_member();
      if (!last) ranges.push_back({'-', '-'});
      if (last.value_or(*first) < *first) refuse("a range out of order");
      ranges.push_back({*first, last.value_or(*first)});
    }
    const CharSet set = in_both_cases(CharSet(std::move(ranges))) | CharSet(std::move(named));
    return negated ? ~set : set;
  }

  CharSet in_both_cases(const CharSet& set) {
    constexpr char32_t kLastCased = 0x1E943;
    if (!flags_.ignores_case) return set;
    std::vector<CharRange> ranges = set.ranges();
    for (const auto [first, last] : set.ranges()) {
      for (char32_t code = first; code <= std::min(last, kLastCased); ++code) {
        budget_.spend(1);
        for (const char32_t other : {to_lower(code), to_upper(code)}) {
          if (other != code) ranges.push_back({other, other});
        }
      }
    }
    return CharSet(std::move(ranges));
  }

  std::string_view pattern_;
  std::string_view rest_;
  Budget& budget_;
  Flags flags_;
  std::map<std::string, CharSet> properties_;
};

}  // namespace

Regex parse_regex(std::string_view pattern, Budget& budget, bool dot_matches_all) {
  if (pattern.size() > kMostPatternBytes) fail("it has over {} bytes", kMostPatternBytes);
  return RegexParser(pattern, budget, dot_matches_all).parse();
}

bool is_regular(const Regex& regex) {
  const bool never_backtracks = regex.spelling == "+" || regex.spelling == "(?>";
  return regex.kind < Regex::kAssertion && !never_backtracks &&
         std::ranges::all_of(regex.parts, is_regular);
}

}  // namespace tandem::grammar
