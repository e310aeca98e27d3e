#include "text/jinja/from_json.h"

#include <nlohmann/json.hpp>

#include "text/jinja/budget.h"
#include "text/utf8.h"

namespace tandem::jinja {
namespace {

Value to_string(const std::string& bytes, Origin origin) {
  if (!is_valid_utf8(bytes)) fail("a string is not valid UTF-8");
  return Text(bytes, origin);
}

Value convert(const Json& json, Origin origin, int depth) {
  if (depth > kMaxNesting) fail("a value is nested too deeply");
  if (json.is_string()) return to_string(json.get_ref<const std::string&>(), origin);
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_float()) return json.get<double>();
  if (json.is_number_unsigned() && !std::in_range<std::int64_t>(json.get<std::uint64_t>())) {
    return LargeInteger{json.get<std::uint64_t>()};
  }
  if (json.is_number()) return json.get<std::int64_t>();
  if (json.is_array()) {
    List list;
    for (const Json& item : json) list.items.push_back(convert(item, origin, depth + 1));
    return list;
  }
  if (json.is_object()) {
    Dict dict;
    for (const auto& [key, value] : json.get_ref<const Json::object_t&>()) {
      dict.set(to_string(key, origin), convert(value, origin, depth + 1));
    }
    return dict;
  }
  return None{};
}

// Builds values straight from the parser's events: a Json object takes quadratic time to fill.
class ValueBuilder final : public Json::json_sax_t {
 public:
  explicit ValueBuilder(Origin origin) : origin_(origin) {}

  Value result() const { return open_.front().front(); }

  bool null() override { return add(None{}); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(convert(value, origin_, 0)); }
  bool number_float(double value, const std::string& /*spelling*/) override { return add(value); }
  bool string(std::string& value) override { return add(Text(value, origin_)); }
  bool key(std::string& value) override { return string(value); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_array(std::size_t /*size*/) override { return open(); }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool end_array() override { return add(List{close()}); }
  bool end_object() override {
    const std::vector<Value> parts = close();
    Dict dict;
    for (std::size_t i = 0; i < parts.size(); i += 2) dict.set(parts[i], parts[i + 1]);
    return add(std::move(dict));
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool add(Value value) {
    open_.back().push_back(std::move(value));
    return true;
  }
  bool open() {
    if (open_.size() > kMaxNesting) fail("a value is nested too deeply");
    open_.emplace_back();
    return true;
  }
  std::vector<Value> close() {
    std::vector<Value> parts = std::move(open_.back());
    open_.pop_back();
    return parts;
  }

  Origin origin_;
  std::vector<std::vector<Value>> open_{1};  // the parts of each unfinished array or object
};

}  // namespace

Value from_json(const Json& json, Origin origin) { return convert(json, origin, 0); }

std::optional<Value> parse_json(std::string_view text, Origin origin) {
  ValueBuilder builder(origin);
  if (!Json::sax_parse(text, &builder)) return std::nullopt;
  return builder.result();
}

}  // namespace tandem::jinja
