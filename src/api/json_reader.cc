#include "api/json_reader.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

namespace tandem {
namespace {

constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxKeys = 4096;
constexpr std::size_t kMaxValues = 2 << 20;
constexpr auto kLargestInteger = std::numeric_limits<std::int64_t>::max();

// Builds a document from the parser's events. The library's own builder has no limits, and takes
// quadratic time over an ordered object's keys.
class BoundedBuilder final : public Json::json_sax_t {
 public:
  Json take() { return std::move(root_); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(true); }
  bool start_array(std::size_t /*size*/) override { return open(false); }
  bool end_array() override { return add(close().values); }

  bool key(std::string& name) override {
    Container& object = open_.back();
    if (open_.size() == 1) field_ = name;
    if (object.places.size() == kMaxKeys)
      refuse(fmt::format("has an object with over {} keys", kMaxKeys));
    // As in other parsers, a repeated key keeps its first place and its last value.
    object.next = object.places.try_emplace(std::move(name), object.values.size()).first->second;
    return true;
  }

  bool end_object() override {
    Container object = close();
    std::vector<const std::string*> keys(object.values.size());
    for (const auto& [name, place] : object.places) keys[place] = &name;
    Json::object_t members;
    members.reserve(keys.size());
    for (std::size_t i = 0; i < keys.size(); ++i) {
      members.emplace_back(*keys[i], std::move(object.values[i]));
    }
    return add(std::move(members));
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& error) override {
    // The library's message has its own error code first, and all of the bad token last.
    std::string_view cause = error.what();
    cause = cause.substr(0, std::min(cause.find("; last read"), cause.find(" parsing '")));
    const auto dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find(' ') + 1);
    throw MalformedJson(
        JsonField(nullptr, field_)
            .error(fmt::format("is not valid JSON at byte {}: {}", position, cause)));
  }

 private:
  struct Container {
    bool is_object = false;
    Json::array_t values;
    std::map<std::string, std::size_t> places;  // an object's keys
    std::size_t next = 0;                       // the place of the last key
  };

  bool open(bool is_object) {
    if (open_.size() == kMaxDepth) refuse(fmt::format("nests over {} levels deep", kMaxDepth));
    open_.push_back({.is_object = is_object});
    return true;
  }

  Container close() {
    Container container = std::move(open_.back());
    open_.pop_back();
    return container;
  }

  bool add(Json value) {
    if (++value_count_ > kMaxValues) refuse(fmt::format("has over {} values", kMaxValues));
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (Container& top = open_.back(); top.is_object && top.next < top.values.size()) {
      top.values[top.next] = std::move(value);
    } else {
      top.values.push_back(std::move(value));
    }
    if (open_.size() == 1) field_.clear();
    return true;
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    JsonField(nullptr, field_).refuse(cause);
  }

  Json root_;
  std::vector<Container> open_;
  std::string field_;  // the outermost key that is being read
  std::size_t value_count_ = 0;
};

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

JsonDocument::JsonDocument(std::string_view text) {
  BoundedBuilder builder;
  Json::sax_parse(text, &builder);
  json_ = std::make_shared<const Json>(builder.take());
  if (!json_->is_object()) root().refuse("must be a JSON object");
}

JsonField::JsonField(const Json* value, std::string path)
    : value_(value != nullptr && value->is_null() ? nullptr : value), path_(std::move(path)) {}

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
  return {found == value_->end() ? nullptr : &*found, std::move(path)};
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

RequestError JsonField::error(std::string_view cause) const {
  const std::string subject = path_.empty() ? "the body" : fmt::format("'{}'", path_);
  return {fmt::format("{} {}", subject, cause), path_};
}

void JsonField::refuse_as_not(std::string_view expected) const {
  if (value_ == nullptr) refuse(fmt::format("is required, and must be {}", expected));
  refuse(fmt::format("must be {}, not {}", expected, describe(*value_)));
}

}  // namespace tandem
