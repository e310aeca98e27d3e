#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/field_error.h"
#include "base/json.h"
#include "base/token.h"

namespace tandem {

// A value in a document from outside, or its absence; null counts as absent. Reading it as
// something that it is not throws a FieldError that names it. Its document must outlive it.
class JsonField {
 public:
  using Values = std::set<const Json*>;

  // If there is `looked_up`, it gets each value that operator[] finds, here or further in.
  JsonField(const Json* value, std::string path, Values* looked_up = nullptr);

  explicit operator bool() const { return value_ != nullptr; }
  // Present, and neither false, zero nor empty.
  bool is_active() const;
  bool is_string() const;
  bool is_array() const;
  bool is_number() const;
  const std::string& path() const { return path_; }
  const Json* json() const { return value_; }

  // An absent field has no members and no items.
  JsonField operator[](std::string_view key) const;
  std::vector<std::pair<std::string_view, JsonField>> members() const;
  std::size_t item_count() const;
  JsonField item(std::size_t index) const;
  std::vector<JsonField> items(std::size_t most) const;

  const std::string& string() const;
  bool boolean_or(bool absent) const;
  float number_or(float absent, double least, double most) const;
  // Above zero. Values that a float cannot hold are moved to where it can.
  float positive_number_or(float absent, std::optional<double> most = std::nullopt) const;
  std::int64_t integer(std::int64_t least, std::int64_t most) const;
  int integer_or(int absent, int least, int most) const;
  // For a cap, where any larger value means the same as the largest int.
  int saturated_integer_or(int absent, int least) const;
  // Any signed or unsigned 64-bit integer.
  std::uint64_t bits() const;
  std::vector<TokenId> tokens(int vocab_size) const;

  // `cause` continues a sentence that starts with the field's name.
  FieldError error(std::string_view cause) const;
  [[noreturn]] void refuse(std::string_view cause) const { throw error(cause); }

 private:
  [[noreturn]] void refuse_as_not(std::string_view expected) const;

  const Json* value_;
  std::string path_;
  Values* looked_up_;
};

}  // namespace tandem
