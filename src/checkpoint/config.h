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

// An object in config.json, or in another such file. It remembers which keys were read, so that
// none is left out unnoticed. Getters give nothing for a key that is absent or null, and throw for
// one of the wrong type.
class Config {
 public:
  explicit Config(const std::filesystem::path& folder);
  Config(const std::filesystem::path& folder, std::string file_name);
  // `origin` names it in errors.
  Config(Json object, std::string origin);

  // True for a key that is there, even as null.
  bool mentions(std::string_view key) const;
  // True unless it is absent, null, false or empty, whatever its type.
  bool is_active(std::string_view key);
  bool is_text(std::string_view key) const;
  // In the file's order.
  std::vector<std::string> keys() const;
  std::optional<int> integer(std::string_view key, int lowest = 1);
  int required_integer(std::string_view key, int lowest = 1);
  std::optional<double> number(std::string_view key);
  std::optional<double> positive_number(std::string_view key);
  double required_positive_number(std::string_view key);
  std::optional<bool> flag(std::string_view key);
  std::optional<std::string> text(std::string_view key);
  std::optional<std::vector<std::string>> texts(std::string_view key);
  // These two give an empty list for nothing.
  std::vector<int> integers(std::string_view key, int lowest);
  std::vector<double> positive_numbers(std::string_view key);
  // For a value of a shape that no other getter reads.
  Json json(std::string_view key);
  // An empty one counts as absent.
  std::optional<Config> section(std::string_view key);

  // Knowingly leaves these keys out.
  void skip(std::initializer_list<std::string_view> keys);
  // The keys with a value that were neither read nor skipped.
  std::vector<std::string> unused_keys() const;
  // Throws an Error that gives the key, its value and `reason`.
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

 private:
  Config(std::shared_ptr<const Json> object, std::string file_name, std::string prefix);
  const Json* find(std::string_view key);
  const Json& find_list(std::string_view key);
  int to_integer(std::string_view key, const Json& json, int lowest) const;
  [[noreturn]] void fail_lacking(std::string_view key) const;

  std::shared_ptr<const Json> object_;
  std::string file_name_;
  std::string prefix_;  // the path to this object, for errors
  std::set<std::string, std::less<>> used_;
};

}  // namespace tandem
