#include "grammar/schema/numbers.h"

#include <algorithm>
#include <cstdlib>

#include "grammar/automata/pattern.h"

namespace tandem::grammar {
namespace {

// Reads a number from left to right, and keeps just what its comparison with a bound depends on.
struct Comparison {
  enum Part { kWhole, kFraction, kExponent };

  Part part = kWhole;
  bool negative = false;
  bool is_zero = true;
  int order = 0;    // of its significant digits against the bound's
  int matched = 0;  // digits, while that is 0
  int point = 0;    // as in Decimal
  bool negative_exponent = false;
  int exponent = 0;

  auto operator<=>(const Comparison&) const = default;

  Comparison after(char letter, const Decimal& bound) const {
    Comparison next = *this;
    if (letter == '-') (part == kExponent ? next.negative_exponent : next.negative) = true;
    if (letter == '.') next.part = kFraction;
    if (letter == 'e' || letter == 'E') {
      next = {kExponent, negative, is_zero, order_of_digits(bound), 0, 1};
      if (next.order == 0) next.matched = static_cast<int>(bound.digits.size());
    }
    if (letter >= '0' && letter <= '9') next.add_digit(letter, bound);
    return next;
  }

  void add_digit(char digit, const Decimal& bound) {
    if (part == kExponent) {
      exponent = std::min(exponent * 10 + (digit - '0'), std::abs(bound.point) + 2);
      return;
    }
    is_zero = is_zero && digit == '0';
    if (is_zero && part == kFraction) point = std::max(point - 1, std::min(bound.point, 0) - 1);
    if (is_zero) return;
    if (part == kWhole) point = std::min(point + 1, std::max(bound.point, 1) + 1);
    if (order != 0) return;
    const bool has_more = matched < std::ssize(bound.digits);
    order = std::clamp(digit - (has_more ? bound.digits[matched] : '0'), -1, 1);
    matched = order != 0 ? 0 : matched + (has_more ? 1 : 0);
  }

  int order_of_digits(const Decimal& bound) const {
    return order == 0 && matched < std::ssize(bound.digits) ? -1 : order;
  }

  // Below zero if the number is the smaller.
  int against(const Decimal& bound) const {
    const auto sign_of = [](bool zero, bool minus) { return (zero ? 0 : 1) * (minus ? -1 : 1); };
    const int sign = sign_of(is_zero, negative);
    const int bound_sign = sign_of(bound.digits.empty(), bound.negative);
    if (sign != bound_sign) return sign - bound_sign;
    const int places = point + (negative_exponent ? -exponent : exponent) - bound.point;
    return sign * (places != 0 ? places : order_of_digits(bound));
  }
};

}  // namespace

Dfa number_spellings(NumberSyntax syntax, Budget& budget) {
  const std::string exponent = R"([eE][-+]?(\d\d?|[0-2]\d\d|30[0-7]))";
  const std::string plain = R"(0|-?[1-9]\d*|-?(0|[1-9]\d*)\.\d+)";
  std::string pattern = syntax == NumberSyntax::kInteger ? R"(0|-?[1-9]\d*)" : plain;
  if (syntax >= NumberSyntax::kScientific) pattern += R"(|-?[1-9](\.\d+)?)" + exponent;
  if (syntax == NumberSyntax::kAny) pattern += "|(" + plain + R"()[eE][-+]?\d\d?)";
  return automaton_of(pattern, budget);
}

Dfa numbers_within(const Bound& bound, bool is_lower, const DfaLimits& limits) {
  const auto expand = [&](const Comparison& read, Dfa::State& state, const auto& number_of) {
    const int inward = read.against(bound.value) * (is_lower ? 1 : -1);
    state.accepting = inward > 0 || (inward == 0 && !bound.exclusive);
    for (const char letter : std::string_view("+-.0123456789Ee")) {
      const bool starts_part =
          read.is_zero || (read.part == Comparison::kExponent && read.exponent == 0);
      if ((letter < '.' && !starts_part) || (letter == '.' && read.part != Comparison::kWhole) ||
          (letter > '9' && (read.point != 1 || read.part == Comparison::kExponent)))
        continue;
      state.add(letter, letter, number_of(read.after(letter, bound.value)));
    }
  };
  // Most of these states merge, and a bound's 308 places keep them few enough.
  return minimized(explore(Comparison(), {std::numeric_limits<int>::max(), limits.budget}, expand),
                   limits.budget);
}

Dfa multiples_of(const Decimal& factor, const DfaLimits& limits) {
  constexpr int kBeforePoint = -1;
  const int decimals = std::max(-factor.last_place(), 0);
  const std::string units = factor.digits + std::string(std::max(factor.last_place(), 0), '0');
  if (units.size() > std::numeric_limits<int>::digits10) throw TooLarge();
  const std::int64_t modulus = std::stoi(units);
  using Read = std::pair<std::int64_t, int>;  // the remainder, and the decimals in it
  const auto expand = [&](Read read, Dfa::State& state, const auto& number_of) {
    const auto [remainder, place] = read;
    std::int64_t padded = remainder;
    for (int missing = decimals - std::max(place, 0); missing > 0; --missing)
      padded = padded * 10 % modulus;
    state.accepting = padded == 0;
    if (place == decimals) return state.add('0', '0', number_of(read));
    if (place == kBeforePoint) {
      state.add('-', '-', number_of(read));
      state.add('.', '.', number_of({remainder, 0}));
    }
    for (char32_t digit = 0; digit < 10; ++digit) {
      state.add('0' + digit, '0' + digit,
                number_of({(remainder * 10 + digit) % modulus,
                           place == kBeforePoint ? place : place + 1}));
    }
  };
  return minimized(explore(Read{0, kBeforePoint}, limits, expand), limits.budget);
}

}  // namespace tandem::grammar
