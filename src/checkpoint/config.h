#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace tandem {

// An object in config.json. It remembers which keys were read, so that none is left out unnoticed.
// Getters give nothing for a key that is absent or null, and throw for one of the wrong type.
class Config {
 public:
  explicit Config(const std::filesystem::path& folder);

  // True for a key that is there, even as null.
  bool mentions(std::string_view key) const;
  std::optional<int> integer(std::string_view key, int lowest = 1);
  int required_integer(std::string_view key);
  std::optional<double> positive_number(std::string_view key);
  double required_positive_number(std::string_view key);
  std::optional<bool> flag(std::string_view key);
  std::optional<std::string> text(std::string_view key);
  std::optional<std::vector<std::string>> texts(std::string_view key);
  // An empty one counts as absent.
  std::optional<Config> section(std::string_view key);

  // Knowingly leaves these keys out.
  void skip(std::initializer_list<std::string_view> keys);
  // The keys with a value that were neither read nor skipped.
  std::vector<std::string> unused_keys() const;
  // Throws an Error that gives the key, its value and `reason`.
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

 private:
  Config(std::shared_ptr<const Json> object, std::string prefix);
  const Json* find(std::string_view key);

  std::shared_ptr<const Json> object_;
  std::string prefix_;  // the path to this object, for errors
  std::set<std::string, std::less<>> used_;
};

}  // namespace tandem
