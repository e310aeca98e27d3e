#include "text/jinja/value.h"

#include <algorithm>
#include <optional>

#include "text/jinja/budget.h"

namespace tandem::jinja {
namespace {

// Equal keys get equal spellings. No text starts with the byte 0xFF.
std::optional<std::string> spell_key(const Value& key) {
  if (key.text() != nullptr) return key.text()->str();
  if (key.is_integral()) return fmt::format("\xFF{}", key.integer());
  if (key.is_number()) return fmt::format("\xFF{}", key.number());
  if (key.is<None>()) return "\xFF";
  return std::nullopt;
}

}  // namespace

Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

Value::Value(Text text) : data_(std::make_shared<const Text>(std::move(text))) {}

Value::Value(List list) {
  for (const Value& item : list.items) enclose(item);
  data_ = std::make_shared<const List>(std::move(list));
}

Value::Value(Dict dict) {
  for (const auto& [key, value] : dict.entries()) enclose(value);
  data_ = std::make_shared<const Dict>(std::move(dict));
}

Value::Value(Loop loop) {
  enclose(loop.list);
  data_ = std::make_shared<const Loop>(std::move(loop));
}

Value::Value(Function function, const Value& captured)
    : data_(std::make_shared<const Function>(std::move(function))) {
  enclose(captured);
}

void Value::enclose(const Value& inner) {
  nesting_ = std::max(nesting_, inner.nesting_ + 1);
  if (nesting_ > kMaxNesting) fail("a value is nested too deeply");
}

std::int64_t Value::integer() const {
  if (!is_integral()) reject("an integer");
  return is<bool>() ? static_cast<std::int64_t>(as<bool>()) : as<std::int64_t>();
}

double Value::number() const {
  if (!is_number()) reject("a number");
  if (is<LargeInteger>()) return static_cast<double>(as<LargeInteger>().value);
  return is<double>() ? as<double>() : static_cast<double>(integer());
}

const Text& Value::string() const {
  if (text() == nullptr) reject("a string");
  return *text();
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (text() != nullptr) return !text()->empty();
  if (list() != nullptr) return !list()->items.empty() || list()->kind == List::Kind::kGenerator;
  if (dict() != nullptr) return !dict()->entries().empty();
  return !is<Undefined>() && !is<None>();
}

std::string_view Value::type_name() const {
  if (is<Undefined>()) return "undefined";
  if (is<None>()) return "none";
  if (is<bool>()) return "boolean";
  if (is<double>()) return "float";
  if (is_number()) return "integer";
  if (is<Namespace>()) return "namespace";
  if (text() != nullptr) return "string";
  if (list() != nullptr) return "list";
  if (dict() != nullptr) return "dict";
  return loop() != nullptr ? "loop" : "function";
}

void Value::reject(std::string_view expected) const {
  if (is<Undefined>() && !as<Undefined>().name.empty()) {
    fail("'{}' is undefined", as<Undefined>().name);
  }
  fail("expected {}, but got {}", expected, type_name());
}

void Dict::set(const Value& key, Value value) {
  std::optional<std::string> spelling = spell_key(key);
  if (!spelling) key.reject("a string or a number as a key");
  const auto [position, is_new] = positions_.try_emplace(std::move(*spelling), entries_.size());
  if (is_new) entries_.emplace_back(key, Value());
  entries_[position->second].second = std::move(value);
}

const Value* Dict::find(const Value& key) const {
  if (key.text() != nullptr) return find(key.text()->str());
  const std::optional<std::string> spelling = spell_key(key);
  return spelling ? find(*spelling) : nullptr;
}

const Value* Dict::find(std::string_view key) const {
  const auto position = positions_.find(key);
  return position == positions_.end() ? nullptr : &entries_[position->second].second;
}

const Value* Arguments::find(std::size_t position, std::string_view name) const {
  return position < positional.size() ? &positional[position] : named.find(name);
}

const Value& Arguments::required(std::size_t position, std::string_view name) const {
  const Value* value = find(position, name);
  if (value == nullptr) fail("the argument '{}' is missing", name);
  return *value;
}

const Value* Arguments::unless_none(std::size_t position, std::string_view name) const {
  const Value* value = find(position, name);
  return value != nullptr && value->is<None>() ? nullptr : value;
}

Value Arguments::get(std::size_t position, std::string_view name, const Value& fallback) const {
  const Value* value = find(position, name);
  return value != nullptr ? *value : fallback;
}

bool Arguments::flag(std::size_t position, std::string_view name) const {
  return get(position, name, false).truthy();
}

}  // namespace tandem::jinja
