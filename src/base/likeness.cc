#include "base/likeness.h"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

namespace tandem {
namespace {

std::string letters_and_digits(std::string_view name) {
  constexpr std::size_t kLongestName = 100;
  std::string kept;
  for (const unsigned char c : name.substr(0, kLongestName)) {
    if (std::isalnum(c) != 0) kept += static_cast<char>(std::tolower(c));
  }
  return kept;
}

int edit_distance(std::string_view one, std::string_view other) {
  std::vector<int> row(other.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : one) {
    int diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const int replaced = diagonal + (c == other[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

double name_likeness(std::string_view one, std::string_view other) {
  const std::string first = letters_and_digits(one);
  const std::string second = letters_and_digits(other);
  if (first.empty() || second.empty()) return 0;
  const auto longer = static_cast<double>(std::max(first.size(), second.size()));
  const double likeness = 1 - edit_distance(first, second) / longer;
  return likeness >= 0.5 ? likeness : 0;
}

}  // namespace tandem
