#include "base/json_field.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

namespace tandem {
namespace {

constexpr auto kLargestInteger = std::numeric_limits<std::int64_t>::max();

// Some clients can only write 16 as 16.0. Integers beyond 64 bits are parsed as floats too.
bool is_whole_number(const Json& value) {
  if (!value.is_number_float()) return value.is_number();
  return std::trunc(value.get<double>()) == value.get<double>();
}

std::int64_t saturated(const Json& whole_number) {
  const auto rough = whole_number.get<double>();
  if (std::abs(rough) < 0x1p62) return whole_number.get<std::int64_t>();
  return rough > 0 ? kLargestInteger : -kLargestInteger;
}

std::string describe(const Json& value) {
  if (value.is_string()) return "a string";
  if (value.is_structured()) return value.is_array() ? "an array" : "an object";
  return value.dump();
}

}  // namespace

JsonField::JsonField(const Json* value, std::string path, Values* looked_up)
    : value_(value != nullptr && value->is_null() ? nullptr : value),
      path_(std::move(path)),
      looked_up_(looked_up) {}

bool JsonField::is_active() const {
  if (value_ == nullptr) return false;
  if (value_->is_boolean()) return value_->get<bool>();
  if (is_number()) return value_->get<double>() != 0;
  return is_string() ? !string().empty() : !value_->empty();
}

bool JsonField::is_string() const { return value_ != nullptr && value_->is_string(); }
bool JsonField::is_array() const { return value_ != nullptr && value_->is_array(); }
bool JsonField::is_number() const { return value_ != nullptr && value_->is_number(); }

JsonField JsonField::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : fmt::format("{}.{}", path_, key);
  if (value_ == nullptr) return {nullptr, std::move(path)};
  if (!value_->is_object()) refuse_as_not("an object");
  const auto found = value_->find(key);
  if (found == value_->end()) return {nullptr, std::move(path)};
  if (looked_up_ != nullptr) looked_up_->insert(&*found);
  return {&*found, std::move(path), looked_up_};
}

std::vector<std::pair<std::string_view, JsonField>> JsonField::members() const {
  if (value_ == nullptr) return {};
  if (!value_->is_object()) refuse_as_not("an object");
  std::vector<std::pair<std::string_view, JsonField>> result;
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    result.emplace_back(key, JsonField(&value, fmt::format("{}.{}", path_, key)));
  }
  return result;
}

std::size_t JsonField::item_count() const {
  if (value_ == nullptr) return 0;
  if (!is_array()) refuse_as_not("an array");
  return value_->size();
}

JsonField JsonField::item(std::size_t index) const {
  return {index < item_count() ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", path_, index)};
}

std::vector<JsonField> JsonField::items(std::size_t most) const {
  const std::size_t count = item_count();
  if (count > most) refuse(fmt::format("may have at most {} items, not {}", most, count));
  std::vector<JsonField> result;
  result.reserve(count);
  for (std::size_t i = 0; i < count; ++i) result.push_back(item(i));
  return result;
}

const std::string& JsonField::string() const {
  if (!is_string()) refuse_as_not("a string");
  return value_->get_ref<const std::string&>();
}

bool JsonField::boolean_or(bool absent) const {
  if (value_ == nullptr) return absent;
  if (!value_->is_boolean()) refuse_as_not("true or false");
  return value_->get<bool>();
}

float JsonField::number_or(float absent, double least, double most) const {
  if (value_ == nullptr) return absent;
  if (!is_number() || value_->get<double>() < least || value_->get<double>() > most) {
    refuse_as_not(fmt::format("a number from {} to {}", least, most));
  }
  return value_->get<float>();
}

float JsonField::positive_number_or(float absent, std::optional<double> most) const {
  if (value_ == nullptr) return absent;
  const double number = is_number() ? value_->get<double>() : 0;
  if (number <= 0 || number > most.value_or(number)) {
    refuse_as_not(most ? fmt::format("a number above 0 and at most {}", *most)
                       : "a number above 0");
  }
  return static_cast<float>(std::clamp(number, 1e-30, 1e30));
}

std::int64_t JsonField::integer(std::int64_t least, std::int64_t most) const {
  if (value_ != nullptr && is_whole_number(*value_)) {
    const std::int64_t number = saturated(*value_);
    if (number >= least && number <= most) return number;
  }
  refuse_as_not(most == kLargestInteger ? fmt::format("an integer of at least {}", least)
                                        : fmt::format("an integer from {} to {}", least, most));
}

int JsonField::integer_or(int absent, int least, int most) const {
  return value_ == nullptr ? absent : static_cast<int>(integer(least, most));
}

int JsonField::saturated_integer_or(int absent, int least) const {
  if (value_ == nullptr) return absent;
  return static_cast<int>(
      std::min<std::int64_t>(integer(least, kLargestInteger), std::numeric_limits<int>::max()));
}

std::uint64_t JsonField::bits() const {
  if (value_ != nullptr && value_->is_number_integer()) return value_->get<std::uint64_t>();
  if (value_ == nullptr || !is_whole_number(*value_) || std::abs(value_->get<double>()) > 0x1p53) {
    refuse_as_not("a 64-bit integer");
  }
  return value_->get<std::int64_t>();
}

std::vector<TokenId> JsonField::tokens(int vocab_size) const {
  std::vector<TokenId> ids(item_count());
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const Json& value = (*value_)[i];
    const std::int64_t id = is_whole_number(value) ? saturated(value) : -1;
    if (id < 0 || id >= vocab_size) {
      item(i).refuse_as_not(fmt::format("a token id from 0 to {}", vocab_size - 1));
    }
    ids[i] = static_cast<TokenId>(id);
  }
  return ids;
}

FieldError JsonField::error(std::string_view cause) const { return field_error(path_, cause); }

void JsonField::refuse_as_not(std::string_view expected) const {
  if (value_ == nullptr) refuse(fmt::format("is required, and must be {}", expected));
  refuse(fmt::format("must be {}, not {}", expected, describe(*value_)));
}

}  // namespace tandem
