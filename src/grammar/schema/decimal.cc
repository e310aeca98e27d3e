#include "grammar/schema/decimal.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

namespace tandem::grammar {

Decimal Decimal::of(const Json& number) {
  std::string text =
      number.is_number_float() ? fmt::format("{}", number.get<double>()) : number.dump();
  const bool negative = text.starts_with('-');
  if (negative) text.erase(0, 1);
  int point = 0;
  if (const std::size_t mark = text.find('e'); mark != text.npos) {
    point = std::stoi(text.substr(mark + 1));
    text.resize(mark);
  }
  point += static_cast<int>(std::min(text.find('.'), text.size()));
  std::erase(text, '.');
  const std::size_t first = text.find_first_not_of('0');
  if (first == text.npos) return {};
  return {negative, text.substr(first, text.find_last_not_of('0') + 1 - first),
          point - static_cast<int>(first)};
}

bool Decimal::is_multiple_of(const Decimal& factor) const {
  if (digits.empty()) return true;
  if (last_place() < factor.last_place()) return false;
  const std::uint64_t modulus = std::stoull(factor.digits);
  __uint128_t remainder = 0;
  for (const char digit : digits + std::string(last_place() - factor.last_place(), '0'))
    remainder = (remainder * 10 + (digit - '0')) % modulus;
  return remainder == 0;
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (negative != other.negative) return other.negative <=> negative;
  const auto size_of = [](const Decimal& each) {
    return std::tuple(!each.digits.empty(), each.point, std::string_view(each.digits));
  };
  return negative ? size_of(other) <=> size_of(*this) : size_of(*this) <=> size_of(other);
}

}  // namespace tandem::grammar
