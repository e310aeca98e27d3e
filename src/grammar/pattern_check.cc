#include "grammar/pattern_check.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <vector>

#include "text/utf8.h"

namespace tandem {
namespace {

constexpr std::size_t kMostPatternBytes = 1 << 14;
constexpr std::size_t kMostDepth = 32;
// Each place in a pattern gets a mask, whose cost grows with the tokens that fit there.
constexpr double kAnyWork = 30;
constexpr double kLetterWork = 12;
constexpr double kNarrowWork = 0.1;
constexpr double kMostUnrolled = 128;
constexpr double kLoopCopies = 10;

struct Cost {
  double fixed_bytes = 0;
  double work = 0;
};

struct Group {
  double longest_choice = 0;
  Cost before;
  Cost last;  // what a repeat would apply to

  void add(Cost next) {
    before = {before.fixed_bytes + last.fixed_bytes, before.work + last.work};
    last = next;
  }
  void repeat(double least, std::optional<double> most) {
    last.fixed_bytes *= std::max(least, 1.0);
    last.work *= std::clamp(most.value_or(least + kLoopCopies), 1.0, kMostUnrolled);
  }
  Cost end_choice() {
    add({});
    longest_choice = std::max(longest_choice, std::exchange(before.fixed_bytes, 0));
    return {longest_choice, before.work};
  }
};

// Takes an escape, a class or one byte.
std::string_view take_atom(std::string_view& rest) {
  const auto after = [&](std::size_t at) { return at + (rest[at] == '\\' ? 2 : 1); };
  std::size_t size = after(0);
  if (rest.front() == '[') {
    while (size < rest.size() && rest[size] != ']') size = after(size);
    ++size;
  }
  const std::string_view atom = rest.substr(0, size);
  rest.remove_prefix(atom.size());
  return atom;
}

std::optional<double> take_count(std::string_view& rest) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), count);
  rest.remove_prefix(end - rest.begin());
  return error == std::errc() ? std::optional<double>(count) : std::nullopt;
}

double work_of(std::string_view atom) {
  const auto has = [&](std::string_view text) { return atom.find(text) != atom.npos; };
  if (atom == "." || atom.starts_with("[^") || has("\\S") || has("\\D")) return kAnyWork;
  return has("\\w") || has("-z") || has("-~") || has("-\\") ? kLetterWork : kNarrowWork;
}

Cost cost_of(std::string_view rest, const JsonField& field) {
  std::vector<Group> groups(1);
  while (!rest.empty()) {
    const std::string_view atom = take_atom(rest);
    if ((atom == "\\x" && rest.starts_with("00")) || (atom == "\\u" && rest.starts_with("0000")))
      field.refuse("must not have null characters");
    if (atom == "(") {
      if (groups.size() > kMostDepth)
        field.refuse(fmt::format("must not nest groups more than {} deep", kMostDepth));
      groups.emplace_back();
    } else if (atom == ")" && groups.size() > 1) {
      const Cost inner = groups.back().end_choice();
      groups.pop_back();
      groups.back().add(inner);
    } else if (atom == "|") {
      groups.back().end_choice();
    } else if (atom == "*" || atom == "+" || atom == "?") {
      groups.back().repeat(atom == "+", atom == "?" ? std::optional(1.0) : std::nullopt);
    } else if (atom == "{") {
      const std::optional<double> least = take_count(rest);
      const bool is_range = rest.starts_with(',');
      rest.remove_prefix(is_range);
      groups.back().repeat(least.value_or(1), is_range ? take_count(rest) : least);
      rest.remove_prefix(rest.starts_with('}'));
    } else {
      groups.back().add({1, work_of(atom)});
    }
  }
  return groups.front().end_choice();
}

// XGrammar reads \x41b as one character, and keeps only patterns in ASCII from breaking JSON.
std::string with_plain_escapes(std::string_view rest, const JsonField& field) {
  std::string text;
  while (!rest.empty()) {
    const Utf8Character first = first_character(rest);
    const std::string_view piece = rest.substr(0, first.code == '\\' ? 2 : first.size);
    rest.remove_prefix(piece.size());
    if (piece == "\\u" && rest.size() > 1 && std::tolower(rest[0]) == 'd' && rest[1] >= '8')
      field.refuse("must not have surrogates. Write the character itself");
    if (piece == "\\x") {
      text += "\\u00";
    } else if (first.code > 0x7e) {
      const auto code = static_cast<std::uint32_t>(first.code);
      text += code > 0xffff ? fmt::format("\\u{{{:x}}}", code) : fmt::format("\\u{:04x}", code);
    } else {
      text += piece;
    }
  }
  return text;
}

// XGrammar's automata skip into loops, so that (ab+)? matches b and (ab+|c){1,} matches ccb.
std::string with_safe_repeats(std::string_view rest) {
  std::string text;
  std::vector<std::size_t> openings;
  bool can_repeat = false;
  while (!rest.empty()) {
    const std::string_view atom = take_atom(rest);
    if (atom == "(") openings.push_back(text.size());
    if (atom == ")" && !openings.empty()) {
      const std::size_t close = rest.find('}');
      if (rest.starts_with('{') && close != rest.npos && rest[close - 1] == ',')
        text.insert(openings.back(), "(").append(")()");
      openings.pop_back();
    }
    text += atom == "?" && can_repeat ? "{0,1}" : atom;
    can_repeat = atom == ")";
  }
  return text;
}

}  // namespace

Pattern read_pattern(std::string_view pattern, const JsonField& field) {
  if (pattern.size() > kMostPatternBytes)
    field.refuse(fmt::format("must have at most {} bytes", kMostPatternBytes));
  const Cost cost = cost_of(pattern, field);
  return {with_safe_repeats(with_plain_escapes(pattern, field)), cost.fixed_bytes, cost.work};
}

}  // namespace tandem
