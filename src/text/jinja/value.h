#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "text/jinja/text.h"

namespace tandem::jinja {

class Value;
class Dict;
struct Arguments;
struct List;
struct Loop;

struct Undefined {
  std::string name;  // what was looked up, for the error message
};

struct None {};

// A JSON integer too large for int64. It prints exactly, and computes as a float.
struct LargeInteger {
  std::uint64_t value;
};

// The one mutable kind of value. The rendering owns them all, so that cycles cannot leak.
struct Namespace {
  Dict* attributes;
};

using Function = std::function<Value(const Arguments&)>;

// A Python value. Copies are cheap, since they share what they point to.
class Value {
 public:
  Value() = default;  // undefined
  Value(Undefined undefined) : data_(std::move(undefined)) {}
  Value(None none) : data_(none) {}
  // A plain bool parameter would accept pointers too.
  Value(std::same_as<bool> auto boolean) : data_(boolean) {}
  Value(std::int64_t integer) : data_(integer) {}
  Value(LargeInteger integer) : data_(integer) {}
  Value(double number) : data_(number) {}
  Value(Namespace space) : data_(space) {}
  Value(Text text);
  Value(List list);
  Value(Dict dict);
  Value(Loop loop);
  // `captured` is the value that `function` keeps alive, if any.
  Value(Function function, const Value& captured);
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  static Value of_size(std::size_t size) { return {static_cast<std::int64_t>(size)}; }

  // For Undefined, None, bool, std::int64_t, LargeInteger, double and Namespace.
  template <typename T>
  bool is() const {
    return std::holds_alternative<T>(data_);
  }
  template <typename T>
  const T& as() const {
    return std::get<T>(data_);
  }

  // Each is null for a value of another kind.
  const Text* text() const { return pointer<Text>(); }
  const List* list() const { return pointer<List>(); }
  const Dict* dict() const { return pointer<Dict>(); }
  const Loop* loop() const { return pointer<Loop>(); }
  const Function* function() const { return pointer<Function>(); }

  // As in Python, a bool is an integer.
  bool is_integral() const { return is<std::int64_t>() || is<bool>(); }
  bool is_number() const { return is_integral() || is<double>() || is<LargeInteger>(); }
  // These throw an Error for a value of another kind.
  std::int64_t integer() const;
  double number() const;
  const Text& string() const;

  bool truthy() const;
  std::string_view type_name() const;
  // Throws an Error that says what was `expected` instead of this value.
  [[noreturn]] void reject(std::string_view expected) const;

 private:
  template <typename T>
  using Shared = std::shared_ptr<const T>;

  template <typename T>
  const T* pointer() const {
    const auto* shared = std::get_if<Shared<T>>(&data_);
    return shared != nullptr ? shared->get() : nullptr;
  }
  void enclose(const Value& inner);

  std::variant<Undefined, None, bool, std::int64_t, LargeInteger, double, Namespace, Shared<Text>,
               Shared<List>, Shared<Dict>, Shared<Loop>, Shared<Function>>
      data_;
  // Bounded, so that printing, comparing and destroying may recurse.
  int nesting_ = 0;
};

struct List {
  // Filters such as `select` give a generator, which is true even when it is empty.
  enum class Kind { kList, kTuple, kGenerator };

  std::vector<Value> items;
  Kind kind = Kind::kList;
};

// Keeps its keys in the order of insertion.
class Dict {
 public:
  using Entry = std::pair<Value, Value>;

  void set(const Value& key, Value value);
  void set(std::string_view key, Value value) { set(Text(key), std::move(value)); }
  // Null if the key is absent.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::map<std::string, std::size_t, std::less<>> positions_;
};

// The `loop` variable.
struct Loop {
  Value list;
  std::size_t index = 0;
};

struct Arguments {
  std::vector<Value> positional;
  Dict named;

  // The argument given at `position` or as `name`, or null.
  const Value* find(std::size_t position, std::string_view name) const;
  const Value& required(std::size_t position, std::string_view name) const;
  // Null also if the argument is None.
  const Value* unless_none(std::size_t position, std::string_view name) const;
  Value get(std::size_t position, std::string_view name, const Value& fallback) const;
  bool flag(std::size_t position, std::string_view name) const;
};

}  // namespace tandem::jinja
