#include "grammar/schema/schema.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tandem::grammar {

unsigned type_of(const Json& value) {
  if (value.is_number()) return Decimal::of(value).is_integer() ? kIntegerType : kFractionType;
  if (value.is_string()) return kStringType;
  if (value.is_array()) return kArrayType;
  if (value.is_object()) return kObjectType;
  return value.is_boolean() ? kBooleanType : kNullType;
}

std::string canonical_text(const Json& value) {
  if (value.is_number()) {
    const Decimal number = Decimal::of(value);
    return fmt::format("{}.{}e{}", number.negative ? "-" : "", number.digits, number.point);
  }
  if (!value.is_structured()) return value.dump();
  std::vector<std::string> parts;
  for (const auto& [key, part] : value.items())
    parts.push_back(Json(key).dump() + canonical_text(part));
  std::ranges::sort(parts);
  std::string text = value.is_array() ? "[" : "{";
  for (const std::string& part : parts) text.append(part) += ',';
  return text + '}';
}

bool add_property_schemas(const Schema& schema, std::string_view key, Budget& budget,
                          Schemas& found) {
  budget.spend(4 + key.size() / 16);
  const std::size_t before = found.size();
  if (const auto listed = schema.properties.find(key); listed != schema.properties.end())
    found.push_back(listed->second);
  for (const auto& [pattern, value] : schema.pattern_properties) {
    if (pattern->matches(key, budget)) found.push_back(value);
  }
  if (found.size() == before && schema.additional_properties != nullptr)
    found.push_back(schema.additional_properties);
  return found.size() > before;
}

}  // namespace tandem::grammar
