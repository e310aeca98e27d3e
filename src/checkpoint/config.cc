#include "checkpoint/config.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

constexpr int kLargestInteger = 1 << 30;

// So that a float can hold it, its inverse, and a product with either.
bool is_moderate(double value) {
  return value == 0 || (std::abs(value) >= 1e-15 && std::abs(value) <= 1e15);
}

Json read_config(const fs::path& folder) {
  if (fs::exists(folder / "config.json")) return read_json_file(folder / "config.json");
  fail("{} has no config.json. Give the folder of a Hugging Face checkpoint", folder.string());
}

}  // namespace

Config::Config(const fs::path& folder)
    : Config(std::make_shared<const Json>(read_config(folder)), "config.json", "") {}

Config::Config(const fs::path& folder, std::string file_name)
    : object_(std::make_shared<const Json>(read_json_file(folder / file_name))),
      file_name_(std::move(file_name)) {}

Config::Config(Json object, std::string origin)
    : object_(std::make_shared<const Json>(std::move(object))), file_name_(std::move(origin)) {}

Config::Config(std::shared_ptr<const Json> object, std::string file_name, std::string prefix)
    : object_(std::move(object)), file_name_(std::move(file_name)), prefix_(std::move(prefix)) {}

bool Config::mentions(std::string_view key) const { return object_->contains(key); }

const Json* Config::find(std::string_view key) {
  used_.emplace(key);
  const auto found = object_->find(key);
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

const Json& Config::find_list(std::string_view key) {
  static const Json empty = Json::array();
  const Json* json = find(key);
  if (json != nullptr && !json->is_array()) refuse(key, "it must be a list");
  return json != nullptr ? *json : empty;
}

bool Config::is_active(std::string_view key) {
  const Json* json = find(key);
  return json != nullptr && *json != false && !json->empty();
}

Json Config::json(std::string_view key) {
  const Json* found = find(key);
  return found != nullptr ? *found : Json();
}

bool Config::is_text(std::string_view key) const {
  return mentions(key) && object_->find(key)->is_string();
}

std::vector<std::string> Config::keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : object_->items()) keys.push_back(key);
  return keys;
}

int Config::to_integer(std::string_view key, const Json& json, int lowest) const {
  const double value = json.is_number() ? json.get<double>() : NAN;
  if (value != std::floor(value) || value < lowest || value > kLargestInteger) {
    refuse(key, fmt::format("it must be a whole number from {} to {}", lowest, kLargestInteger));
  }
  return static_cast<int>(value);
}

std::optional<int> Config::integer(std::string_view key, int lowest) {
  const Json* json = find(key);
  if (json == nullptr) return std::nullopt;
  return to_integer(key, *json, lowest);
}

int Config::required_integer(std::string_view key, int lowest) {
  if (const auto value = integer(key, lowest)) return *value;
  fail_lacking(key);
}

std::optional<double> Config::number(std::string_view key) {
  const Json* json = find(key);
  if (json == nullptr) return std::nullopt;
  if (!json->is_number()) refuse(key, "it must be a number");
  if (!is_moderate(json->get<double>())) refuse(key, "it is out of all proportion");
  return json->get<double>();
}

std::optional<double> Config::positive_number(std::string_view key) {
  const Json* json = find(key);
  if (json == nullptr) return std::nullopt;
  if (!json->is_number() || json->get<double>() <= 0) refuse(key, "it must be a number above 0");
  return number(key);
}

double Config::required_positive_number(std::string_view key) {
  if (const auto value = positive_number(key)) return *value;
  fail_lacking(key);
}

std::optional<bool> Config::flag(std::string_view key) {
  const Json* json = find(key);
  if (json == nullptr) return std::nullopt;
  if (!json->is_boolean()) refuse(key, "it must be true or false");
  return json->get<bool>();
}

std::optional<std::string> Config::text(std::string_view key) {
  const Json* json = find(key);
  if (json == nullptr) return std::nullopt;
  if (!json->is_string()) refuse(key, "it must be a string");
  return json->get<std::string>();
}

std::optional<std::vector<std::string>> Config::texts(std::string_view key) {
  const Json* json = find(key);
  if (json == nullptr) return std::nullopt;
  if (!json->is_array() ||
      !std::all_of(json->begin(), json->end(), std::mem_fn(&Json::is_string))) {
    refuse(key, "it must be a list of strings");
  }
  return json->get<std::vector<std::string>>();
}

std::vector<int> Config::integers(std::string_view key, int lowest) {
  std::vector<int> values;
  for (const Json& item : find_list(key)) values.push_back(to_integer(key, item, lowest));
  return values;
}

std::vector<double> Config::positive_numbers(std::string_view key) {
  std::vector<double> values;
  for (const Json& item : find_list(key)) {
    if (!item.is_number() || item.get<double>() <= 0 || !is_moderate(item.get<double>()))
      refuse(key, "each must be a number above 0");
    values.push_back(item.get<double>());
  }
  return values;
}

std::optional<Config> Config::section(std::string_view key) {
  const Json* json = find(key);
  if (json == nullptr) return std::nullopt;
  if (!json->is_object()) refuse(key, "it must be an object");
  if (json->empty()) return std::nullopt;
  return Config(std::shared_ptr<const Json>(object_, json), file_name_,
                fmt::format("{}{}.", prefix_, key));
}

void Config::skip(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) used_.emplace(key);
}

std::vector<std::string> Config::unused_keys() const {
  std::vector<std::string> keys;
  for (const auto& [key, value] : object_->items()) {
    if (!value.is_null() && !used_.contains(key)) keys.push_back(key);
  }
  return keys;
}

void Config::refuse(std::string_view key, std::string_view reason) const {
  const auto found = object_->find(key);
  const bool shown = found != object_->end() && found->is_primitive();
  fail("{}: {}{}{}: {}", file_name_, prefix_, key, shown ? " is " + found->dump() : "", reason);
}

void Config::fail_lacking(std::string_view key) const {
  fail("{} lacks {}{}. Add it, or download the file again", file_name_, prefix_, key);
}

}  // namespace tandem
