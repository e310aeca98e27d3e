#include "checkpoint/gguf/metadata.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "checkpoint/gguf/bytes.h"

namespace tandem::gguf {
namespace {

constexpr std::uint64_t kMostItems = 1 << 20;

double number_at(ValueType type, const void* at) {
  switch (type) {
    case ValueType::kI8:
      return read_as<std::int8_t>(at);
    case ValueType::kU16:
      return read_as<std::uint16_t>(at);
    case ValueType::kI16:
      return read_as<std::int16_t>(at);
    case ValueType::kU32:
      return read_as<std::uint32_t>(at);
    case ValueType::kI32:
      return read_as<std::int32_t>(at);
    case ValueType::kF32:
      return read_as<float>(at);
    case ValueType::kU64:
      return static_cast<double>(read_as<std::uint64_t>(at));
    case ValueType::kI64:
      return static_cast<double>(read_as<std::int64_t>(at));
    case ValueType::kF64:
      return read_as<double>(at);
    default:
      return read_as<std::uint8_t>(at);
  }
}

}  // namespace

int value_bytes(ValueType type) {
  constexpr int kBytes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  return kBytes[static_cast<int>(type)];
}

void Metadata::add(std::string_view key, const Value& value) {
  if (!values_.emplace(key, value).second)
    refuse(key, "it is given twice. Download the file again");
}

const Metadata::Value* Metadata::find_one(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return nullptr;
  if (found->second.items) refuse(key, "it must be one value, not a list");
  return &found->second;
}

const Metadata::Value* Metadata::find_list(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return nullptr;
  if (!found->second.items) refuse(key, "it must be a list");
  if (found->second.items > kMostItems)
    refuse(key, fmt::format("it has more than {} items", kMostItems));
  return &found->second;
}

std::optional<double> Metadata::number(std::string_view key) const {
  const Value* value = find_one(key);
  if (value == nullptr) return std::nullopt;
  if (value->type == ValueType::kString) refuse(key, "it must be a number");
  double number = number_at(value->type, value->bytes.data());
  if (!std::isfinite(number)) refuse(key, "it must be finite");
  if (value->type == ValueType::kF32) {
    const std::string shortest = fmt::format("{}", static_cast<float>(number));
    std::from_chars(shortest.data(), shortest.data() + shortest.size(), number);
  }
  return number;
}

std::optional<std::int64_t> Metadata::integer(std::string_view key) const {
  const std::optional<double> value = number(key);
  if (!value) return std::nullopt;
  if (*value != std::floor(*value) || std::abs(*value) > UINT32_MAX) {
    refuse(key, "it must be a whole number of at most 32 bits");
  }
  return static_cast<std::int64_t>(*value);
}

std::optional<bool> Metadata::flag(std::string_view key) const {
  const Value* value = find_one(key);
  if (value == nullptr) return std::nullopt;
  if (value->type != ValueType::kBool) refuse(key, "it must be true or false");
  return value->bytes.front() != 0;
}

std::optional<std::string_view> Metadata::text(std::string_view key) const {
  const Value* value = find_one(key);
  if (value == nullptr) return std::nullopt;
  if (value->type != ValueType::kString) refuse(key, "it must be a string");
  return value->bytes.substr(sizeof(std::uint64_t));
}

std::vector<std::string_view> Metadata::texts(std::string_view key) const {
  const Value* list = find_list(key);
  if (list == nullptr) return {};
  if (list->type != ValueType::kString) refuse(key, "it must be a list of strings");
  std::vector<std::string_view> texts(*list->items);
  for (std::string_view rest = list->bytes; std::string_view & text : texts) {
    text = rest.substr(sizeof(std::uint64_t), read_as<std::uint64_t>(rest.data()));
    rest.remove_prefix(sizeof(std::uint64_t) + text.size());
  }
  return texts;
}

std::vector<double> Metadata::numbers(std::string_view key) const {
  const Value* list = find_list(key);
  if (list == nullptr) return {};
  if (list->type == ValueType::kString) refuse(key, "it must be a list of numbers");
  std::vector<double> numbers(*list->items);
  for (const char* at = list->bytes.data(); double& number : numbers) {
    number = number_at(list->type, at);
    if (std::isnan(number)) refuse(key, "it holds NaN");
    at += value_bytes(list->type);
  }
  return numbers;
}

std::vector<std::int64_t> Metadata::long_integers(std::string_view key) const {
  const Value* list = find_list(key);
  if (list == nullptr) fail_lacking(key);
  if (list->type != ValueType::kU64 && list->type != ValueType::kI64)
    refuse(key, "it must be a list of 64-bit integers");
  std::vector<std::int64_t> integers(*list->items);
  for (std::size_t i = 0; i < integers.size(); ++i)
    integers[i] = read_as<std::int64_t>(list->bytes.data() + i * sizeof(std::int64_t));
  return integers;
}

void Metadata::refuse(std::string_view key, std::string_view reason) const {
  fail("{}: {}: {}", origin_, printable(key), reason);
}

void Metadata::fail_lacking(std::string_view key) const {
  fail("{} lacks the key {}. Convert the model again, or use another file", origin_, key);
}

}  // namespace tandem::gguf
