#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "grammar/automata/pattern.h"
#include "grammar/schema/decimal.h"

namespace tandem::grammar {

enum JsonTypes : unsigned {
  kNullType = 1,
  kBooleanType = 2,
  kIntegerType = 4,
  kFractionType = 8,  // the numbers that are no integers
  kStringType = 16,
  kArrayType = 32,
  kObjectType = 64,
  kNumberTypes = kIntegerType | kFractionType,
  kAllTypes = 127
};

unsigned type_of(const Json& value);
// The same for values that JSON Schema calls equal.
std::string canonical_text(const Json& value);

struct CountRange {
  int least = 0;
  std::optional<int> most;

  bool holds(std::size_t count) const {
    return std::cmp_greater_equal(count, least) && (!most || std::cmp_less_equal(count, *most));
  }
  void narrow(const CountRange& other) {
    least = std::max(least, other.least);
    if (!most || other.most.value_or(*most) < *most) most = other.most;
  }
};

struct Schema;
using Schemas = std::vector<const Schema*>;

// One JSON schema, in one form for all drafts. A null pointer is an absent keyword.
struct Schema {
  int number = 0;        // counts up, in its document
  int own_keywords = 0;  // that constrain, other than references and `allOf`

  unsigned types = kAllTypes;
  std::optional<std::vector<const Json*>> values;  // `enum` and `const`
  std::set<std::string> canonical_values;

  std::vector<Bound> minimums;
  std::vector<Bound> maximums;
  std::optional<Decimal> multiple_of;

  CountRange length;
  const Pattern* pattern = nullptr;
  std::string_view format;

  Schemas prefix_items;
  const Schema* items = nullptr;  // behind those
  const Schema* unevaluated_items = nullptr;
  const Schema* contains = nullptr;
  CountRange contained{1};
  CountRange item_count;
  bool unique_items = false;

  bool lists_properties = false;
  std::vector<std::string_view> property_order;
  std::map<std::string_view, const Schema*> properties;
  std::vector<std::pair<const Pattern*, const Schema*>> pattern_properties;
  const Schema* additional_properties = nullptr;
  const Schema* unevaluated_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string_view> required;
  // What an object has to match if it has that property.
  std::vector<std::pair<std::string_view, const Schema*>> dependents;
  CountRange property_count;

  Schemas all_of;  // with the targets of references
  Schemas any_of;
  Schemas one_of;
  const Schema* negated = nullptr;
  const Schema* condition = nullptr;
  const Schema* then = nullptr;
  const Schema* otherwise = nullptr;
};

// Appends those of the schema's `properties`, `patternProperties` and `additionalProperties` that
// apply to this key, and returns whether any does.
bool add_property_schemas(const Schema& schema, std::string_view key, Budget& budget,
                          Schemas& found);

}  // namespace tandem::grammar
