#include "grammar/schema/validator.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "grammar/schema/formats.h"
#include "text/utf8.h"

namespace tandem::grammar {

bool Validator::accepts(const Schema& schema, const Json& value) {
  Evaluated evaluated(value.size());
  return check(schema, value, evaluated);
}

bool Validator::accepts_alone(const Schema& schema, const Json& value) {
  Evaluated evaluated(value.size());
  return check_own(schema, value, evaluated);
}

bool Validator::holds(bool is_kept, std::string_view keyword) {
  if (!is_kept) broken_ = keyword;
  return is_kept;
}

bool Validator::has(const Json& object, std::string_view key) {
  budget_.spend(1 + object.size() / 8);
  return object.contains(key);
}

std::string Validator::canonical(const Json& value) {
  std::string text = canonical_text(value);
  budget_.spend(4 + (value.is_structured() ? text.size() : text.size() / 8));
  return text;
}

bool Validator::check(const Schema& schema, const Json& value, Evaluated& outer) {
  constexpr int kMostDepth = 1024;
  if (++depth_ > kMostDepth) throw TooLarge();
  Evaluated evaluated(value.size());
  bool valid = check_own(schema, value, evaluated) && check_in_place(schema, value, evaluated);
  const Schema* rest = value.is_array() ? schema.unevaluated_items : nullptr;
  if (value.is_object()) rest = schema.unevaluated_properties;
  for (std::size_t index = 0; const Json& part : value) {
    if (!valid) break;
    if (rest != nullptr && !evaluated[index])
      valid = holds(accepts(*rest, part),
                    value.is_array() ? "unevaluatedItems" : "unevaluatedProperties");
    ++index;
  }
  for (std::size_t i = 0; valid && i < outer.size(); ++i)
    outer[i] = outer[i] || evaluated[i] || rest != nullptr;
  --depth_;
  return valid;
}

bool Validator::check_own(const Schema& schema, const Json& value, Evaluated& evaluated) {
  budget_.spend(8 + value.size());
  if (schema.types != kAllTypes && !holds((schema.types & type_of(value)) != 0, "type"))
    return false;
  if (schema.values && !holds(schema.canonical_values.contains(canonical(value)), "enum"))
    return false;
  if (value.is_number()) return check_number(schema, Decimal::of(value));
  if (value.is_array()) return check_array(schema, value, evaluated);
  if (value.is_object()) return check_object(schema, value, evaluated);
  if (!value.is_string()) return true;
  const auto& text = value.get_ref<const std::string&>();
  budget_.spend(text.size() / 16);
  const std::size_t length = count_characters(text);
  return holds(schema.length.holds(length),
               std::cmp_less(length, schema.length.least) ? "minLength" : "maxLength") &&
         holds(schema.pattern == nullptr || schema.pattern->matches(text, budget_), "pattern") &&
         holds(!asserts_formats_ || has_format(schema.format, text), "format");
}

bool Validator::check_in_place(const Schema& schema, const Json& value, Evaluated& evaluated) {
  const auto fits = [&](const Schema* part) {
    return part == nullptr || check(*part, value, evaluated);
  };
  // All are tried, since each that fits counts for `evaluated`.
  const auto count = [&](const Schemas& parts) { return std::ranges::count_if(parts, fits); };
  const auto keeps = [&](const auto& dependent) {
    return !has(value, dependent.first) || fits(dependent.second);
  };
  return std::ranges::all_of(schema.all_of, fits) &&
         holds(schema.any_of.empty() || count(schema.any_of) > 0, "anyOf") &&
         holds(schema.one_of.empty() || fits_just_one(schema.one_of, value, evaluated), "oneOf") &&
         holds(schema.negated == nullptr || !accepts(*schema.negated, value), "not") &&
         holds(schema.condition == nullptr ||
                   fits(fits(schema.condition) ? schema.then : schema.otherwise),
               "if") &&
         holds(std::ranges::all_of(schema.dependents, keeps), "dependencies");
}

bool Validator::fits_just_one(const Schemas& choices, const Json& value, Evaluated& evaluated) {
  const auto fits = [&](const Schema* choice) { return check(*choice, value, evaluated); };
  const auto count = std::ranges::count_if(choices, fits);
  if (count < 2 || asserts_formats_) return count == 1;
  asserts_formats_ = true;
  const bool is_decided = std::ranges::count_if(choices, fits) == 1;
  asserts_formats_ = false;
  return is_decided;
}

bool Validator::has_format(std::string_view format, std::string_view text) {
  if (!formats_.contains(format)) {
    const std::optional<std::string> pattern = pattern_of_format(format);
    formats_[format] = pattern ? automaton_of(*pattern, budget_) : any_text();
  }
  budget_.spend(text.size() / 4);
  return formats_[format].matches(text);
}

bool Validator::check_number(const Schema& schema, const Decimal& number) {
  const auto is_above = [&](const Bound& bound) {
    return bound.exclusive ? number > bound.value : number >= bound.value;
  };
  const auto is_below = [&](const Bound& bound) {
    return bound.exclusive ? number < bound.value : number <= bound.value;
  };
  return holds(std::ranges::all_of(schema.minimums, is_above), "minimum") &&
         holds(std::ranges::all_of(schema.maximums, is_below), "maximum") &&
         holds(!schema.multiple_of || number.is_multiple_of(*schema.multiple_of), "multipleOf");
}

bool Validator::check_array(const Schema& schema, const Json& array, Evaluated& evaluated) {
  std::size_t contained = 0;
  std::set<std::string> seen;
  for (std::size_t i = 0; i < array.size(); ++i) {
    const Schema* own = i < schema.prefix_items.size() ? schema.prefix_items[i] : schema.items;
    if (own != nullptr && !accepts(*own, array[i])) return false;
    if (schema.unique_items && !holds(seen.insert(canonical(array[i])).second, "uniqueItems"))
      return false;
    const bool is_contained = schema.contains != nullptr && accepts(*schema.contains, array[i]);
    contained += is_contained ? 1 : 0;
    evaluated[i] = own != nullptr || is_contained;
  }
  return holds(schema.item_count.holds(array.size()),
               std::cmp_less(array.size(), schema.item_count.least) ? "minItems" : "maxItems") &&
         holds(schema.contains == nullptr || schema.contained.holds(contained), "contains");
}

bool Validator::check_object(const Schema& schema, const Json& object, Evaluated& evaluated) {
  for (std::size_t index = 0; const auto& [key, member] : object.items()) {
    Schemas own;
    evaluated[index++] = add_property_schemas(schema, key, budget_, own);
    for (const Schema* part : own) {
      if (!accepts(*part, member)) return false;
    }
    if (schema.property_names != nullptr &&
        !holds(accepts(*schema.property_names, key), "propertyNames"))
      return false;
  }
  const auto is_there = [&](std::string_view key) { return has(object, key); };
  const bool has_too_few = std::cmp_less(object.size(), schema.property_count.least);
  return holds(std::ranges::all_of(schema.required, is_there), "required") &&
         holds(schema.property_count.holds(object.size()),
               has_too_few ? "minProperties" : "maxProperties");
}

}  // namespace tandem::grammar
