#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::gguf {

// In the order of their numbers in a file.
enum class ValueType : std::uint32_t {
  kU8,
  kI8,
  kU16,
  kI16,
  kU32,
  kI32,
  kF32,
  kBool,
  kString,
  kArray,
  kU64,
  kI64,
  kF64
};

// Of a number or a truth value.
int value_bytes(ValueType type);

// The keys of a header. It points into the header's bytes. Getters give nothing for a key that is
// absent, and throw for one of the wrong type.
class Metadata {
 public:
  struct Value {
    ValueType type;                      // of each item, if it is a list
    std::optional<std::uint64_t> items;  // nothing unless it is a list
    std::string_view bytes;              // each string in them follows its length
  };

  // `origin` names the file in errors.
  explicit Metadata(std::string origin) : origin_(std::move(origin)) {}

  void add(std::string_view key, const Value& value);

  const std::string& origin() const { return origin_; }
  bool contains(std::string_view key) const { return values_.contains(key); }
  bool is_list(std::string_view key) const { return contains(key) && values_.at(key).items; }
  std::optional<std::int64_t> integer(std::string_view key) const;
  // A float becomes the shortest decimal that rounds to it, as its config.json had it.
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  std::optional<std::string_view> text(std::string_view key) const;
  // These two give an empty list for nothing. Truth values count as numbers.
  std::vector<std::string_view> texts(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;
  // Of a list that a double cannot hold.
  std::vector<std::int64_t> long_integers(std::string_view key) const;

  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;
  [[noreturn]] void fail_lacking(std::string_view key) const;

 private:
  const Value* find_one(std::string_view key) const;
  const Value* find_list(std::string_view key) const;

  std::string origin_;
  std::map<std::string_view, Value> values_;
};

}  // namespace tandem::gguf
