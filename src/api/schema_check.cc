#include "api/schema_check.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

namespace tandem {
namespace {

using Keywords = std::span<const std::string_view>;

constexpr std::size_t kMostChoices = 1 << 12;

constexpr std::string_view kUnsupported[] = {"not",
                                             "if",
                                             "contains",
                                             "dependencies",
                                             "dependentRequired",
                                             "dependentSchemas",
                                             "$dynamicRef",
                                             "$recursiveRef"};
// Each of these stands in for the whole schema.
constexpr std::string_view kExclusive[] = {"$ref", "anyOf", "oneOf", "allOf"};
// These imply a type, and the next need one.
constexpr std::string_view kStructural[] = {"properties", "additionalProperties", "items",
                                            "prefixItems"};
constexpr std::string_view kTyped[] = {
    "required", "patternProperties", "propertyNames",    "minProperties",    "maxProperties",
    "minItems", "maxItems",          "pattern",          "minLength",        "maxLength",
    "minimum",  "maximum",           "exclusiveMinimum", "exclusiveMaximum", "multipleOf"};

// Empty if it has none.
std::string_view first_of(const JsonField& schema, Keywords keywords,
                          std::string_view other_than = "") {
  const auto found = std::ranges::find_if(keywords, [&](std::string_view keyword) {
    return keyword != other_than && static_cast<bool>(schema[keyword]);
  });
  return found == keywords.end() ? "" : *found;
}

void require_enforced(const JsonField& schema) {
  if (const auto keyword = first_of(schema, kUnsupported); !keyword.empty()) {
    schema[keyword].refuse("is not supported in a schema");
  }
  if (schema["uniqueItems"].is_active())
    schema["uniqueItems"].refuse("is not supported in a schema");
  if (const auto exclusive = first_of(schema, kExclusive); !exclusive.empty()) {
    for (const Keywords keywords : std::array<Keywords, 3>{kExclusive, kStructural, kTyped}) {
      const auto other = first_of(schema, keywords, exclusive);
      if (!other.empty())
        schema[other].refuse(
            fmt::format("is not supported beside '{}'. Move it inside", exclusive));
    }
  }
  const bool has_type =
      schema["type"] || schema["enum"] || schema["const"] || !first_of(schema, kStructural).empty();
  if (const auto keyword = first_of(schema, kTyped); !keyword.empty() && !has_type) {
    schema[keyword].refuse("needs a 'type' beside it");
  }
  for (const JsonField& name : schema["required"].items(kMostChoices)) {
    if (!schema["properties"][name.string()]) name.refuse("must be one of the 'properties'");
  }
}

}  // namespace

void check_pattern(std::string_view pattern, const JsonField& field) {
  constexpr std::size_t kMostBytes = 1 << 14;
  constexpr int kMostDepth = 32;
  if (pattern.size() > kMostBytes)
    field.refuse(fmt::format("must have at most {} bytes", kMostBytes));
  int depth = 0;
  bool in_class = false;
  for (std::size_t i = 0; i < pattern.size(); ++i) {
    const char letter = pattern[i];
    if (letter == '\\') ++i;
    in_class = in_class ? letter != ']' : letter == '[';
    if (!in_class) depth = std::max(0, depth + (letter == '(') - (letter == ')'));
    if (depth > kMostDepth)
      field.refuse(fmt::format("must not nest groups more than {} deep", kMostDepth));
  }
}

void check_schema(const JsonField& schema, bool strict) {
  if (!schema || schema.json()->is_boolean()) return;
  if (!schema.json()->is_object()) schema.refuse("must be a JSON schema: an object, or a boolean");
  if (strict) require_enforced(schema);
  if (const JsonField pattern = schema["pattern"]) check_pattern(pattern.string(), pattern);
  for (const auto& [pattern, value] : schema["patternProperties"].members())
    check_pattern(pattern, value);
  for (const char* keyword : {"properties", "patternProperties", "$defs", "definitions"}) {
    for (const auto& [name, value] : schema[keyword].members()) check_schema(value, strict);
  }
  for (const char* keyword : {"anyOf", "oneOf", "allOf", "prefixItems"}) {
    for (const JsonField& choice : schema[keyword].items(kMostChoices))
      check_schema(choice, strict);
  }
  for (const char* keyword :
       {"items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"}) {
    check_schema(schema[keyword], strict);
  }
  check_schema(schema["propertyNames"], false);  // whose type goes without saying
}

}  // namespace tandem
