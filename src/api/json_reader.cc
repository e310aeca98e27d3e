#include "api/json_reader.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "service/request_error.h"

namespace tandem {
namespace {

constexpr std::size_t kMaxDepth = 64;
constexpr std::size_t kMaxKeys = 4096;
constexpr std::size_t kMaxValues = 2 << 20;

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
    throw RequestError(
        Refusal::kMalformedJson,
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

}  // namespace

JsonDocument::JsonDocument(std::string_view text) {
  BoundedBuilder builder;
  Json::sax_parse(text, &builder);
  json_ = std::make_shared<const Json>(builder.take());
  if (!json_->is_object()) root().refuse("must be a JSON object");
}

}  // namespace tandem
