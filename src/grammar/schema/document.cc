#include "grammar/schema/document.h"

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/field_error.h"
#include "grammar/schema/references.h"

namespace tandem::grammar {
namespace {

constexpr int kLatestDraft = 2020;
constexpr int kMostSchemasInPlace = 128;  // that apply within each other to one value

constexpr std::pair<std::string_view, unsigned> kTypeNames[] = {
    {"null", kNullType},      {"boolean", kBooleanType}, {"integer", kIntegerType},
    {"number", kNumberTypes}, {"string", kStringType},   {"array", kArrayType},
    {"object", kObjectType}};

constexpr std::pair<std::string_view, const Schema * Schema::*> kSchemaKeywords[] = {
    {"additionalProperties", &Schema::additional_properties},
    {"contains", &Schema::contains},
    {"else", &Schema::otherwise},
    {"if", &Schema::condition},
    {"not", &Schema::negated},
    {"propertyNames", &Schema::property_names},
    {"then", &Schema::then},
    {"unevaluatedItems", &Schema::unevaluated_items},
    {"unevaluatedProperties", &Schema::unevaluated_properties}};

constexpr std::pair<std::string_view, Schemas Schema::*> kListKeywords[] = {
    {"anyOf", &Schema::any_of}, {"oneOf", &Schema::one_of}, {"prefixItems", &Schema::prefix_items}};

// Behind "min" and "max".
constexpr std::pair<std::string_view, CountRange Schema::*> kCountKeywords[] = {
    {"Contains", &Schema::contained},
    {"Items", &Schema::item_count},
    {"Length", &Schema::length},
    {"Properties", &Schema::property_count}};

template <typename Value, std::size_t kSize>
Value look_up(const std::pair<std::string_view, Value> (&table)[kSize], std::string_view name) {
  const auto found = std::ranges::find(table, name, &std::pair<std::string_view, Value>::first);
  return found == std::end(table) ? Value{} : found->second;
}

int draft_of(const Json& root) {
  constexpr std::pair<std::string_view, int> kDrafts[] = {
      {"draft-03", 4}, {"draft-04", 4}, {"draft-06", 6}, {"draft-07", 7}, {"2019-09", 2019}};
  if (!root.contains("$schema") || !root["$schema"].is_string()) return kLatestDraft;
  for (const auto& [name, draft] : kDrafts) {
    if (root["$schema"].get_ref<const std::string&>().find(name) != std::string::npos) return draft;
  }
  return kLatestDraft;
}

// Keeping a path for each part would take memory in the square of a document's size.
std::optional<std::string> path_to(const Json& wanted, const Json& within) {
  if (&wanted == &within) return "";
  if (!within.is_structured()) return std::nullopt;
  for (const auto& [key, value] : within.items()) {
    if (const auto rest = path_to(wanted, value))
      return (within.is_array() ? '[' + key + ']' : '.' + shortened(key)) + *rest;
  }
  return std::nullopt;
}

}  // namespace

class SchemaDocument::Reader {
 public:
  Reader(SchemaDocument& document, const std::string& param, bool lenient, const DfaLimits& limits)
      : document_(document),
        root_(*document.json_),
        param_(param),
        lenient_(lenient),
        limits_(limits),
        draft_(draft_of(root_)),
        references_(root_, draft_, limits.budget) {}

  void read() {
    attempt([&] { schema_of(root_); });
    if (document_.schemas_.empty()) add_schema();
    while (!unread_.empty()) {
      const auto [json, schema] = unread_.front();
      unread_.pop_front();
      read_keywords(*json, *schema);
    }
    heights_.resize(document_.schemas_.size());
    for (const Schema& schema : document_.schemas_) height_in_place(schema, 1);
  }

 private:
  struct Malformed : std::exception {
    Malformed(const Json& where, std::string why) : part(&where), cause(std::move(why)) {}

    const Json* part;
    std::string cause;
  };

  static void require(bool holds, const Json& part, std::string_view cause) {
    if (!holds) throw Malformed(part, std::string(cause));
  }

  void attempt(const auto& body) {
    try {
      body();
    } catch (const Malformed& fault) {
      if (!lenient_)
        throw field_error(param_ + path_to(*fault.part, root_).value_or(""), fault.cause);
      limits_.budget.spend(256);
    }
  }

  Schema& add_schema() {
    limits_.budget.spend(sizeof(Schema) / 4);
    const int number = static_cast<int>(document_.schemas_.size());
    return document_.schemas_.emplace_back(Schema{.number = number});
  }

  const Schema* schema_of(const Json& json) {
    require(json.is_object() || json.is_boolean(), json,
            "must be a JSON schema: an object, or a boolean");
    Schema*& schema = known_[&json];
    if (schema == nullptr) unread_.emplace_back(&json, schema = &add_schema());
    return schema;
  }

  Schemas schemas_of(const Json& list) {
    require(list.is_array(), list, "must be an array of schemas");
    Schemas schemas;
    for (const Json& item : list) schemas.push_back(schema_of(item));
    return schemas;
  }

  static const Json::object_t& members_of(const Json& json) {
    require(json.is_object(), json, "must be an object");
    return json.get_ref<const Json::object_t&>();
  }

  static const std::string& string_of(const Json& json) {
    require(json.is_string(), json, "must be a string");
    return json.get_ref<const std::string&>();
  }

  static std::vector<std::string_view> names_of(const Json& list) {
    require(list.is_array(), list, "must be an array of strings");
    std::vector<std::string_view> names;
    for (const Json& name : list) names.emplace_back(string_of(name));
    return names;
  }

  static Decimal number_of(const Json& json) {
    require(json.is_number(), json, "must be a number");
    return Decimal::of(json);
  }

  static int count_of(const Json& json) {
    const Decimal number = number_of(json);
    require(number.is_integer() && !number.negative, json, "must be an integer of at least 0");
    return static_cast<int>(std::min<double>(json.get<double>(), std::numeric_limits<int>::max()));
  }

  const Pattern* pattern_of(std::string_view text, const Json& part) {
    auto& patterns = document_.patterns_;
    if (const auto known = patterns.find(text); known != patterns.end()) return &known->second;
    try {
      return &patterns.try_emplace(text, parse_regex(text, limits_.budget), limits_).first->second;
    } catch (const TooLarge&) {
      throw;
    } catch (const Error& error) {
      throw Malformed(part, fmt::format("is no valid regular expression: {}", error.what()));
    }
  }

  void read_keywords(const Json& json, Schema& schema) {
    if (json == false) {
      schema.types = 0;
      schema.own_keywords = 1;
    }
    if (!json.is_object()) return;
    const bool has_only_reference = draft_ <= 7 && json.contains("$ref");
    for (const auto& member : members_of(json)) {
      const std::string& keyword = member.first;
      const Json& value = member.second;
      limits_.budget.spend(16);
      if ((value.is_null() && keyword != "const") || (has_only_reference && keyword != "$ref"))
        continue;
      attempt([&] {
        if (read_conjunct(keyword, value, json, schema)) return;
        if (read_by_table(keyword, value, schema) || read_values(keyword, value, schema) ||
            read_for_numbers(keyword, value, json, schema) ||
            read_for_strings(keyword, value, schema) ||
            read_for_arrays(keyword, value, json, schema) ||
            read_for_objects(keyword, value, schema))
          ++schema.own_keywords;
      });
    }
  }

  // These return whether they know the keyword.

  bool read_conjunct(std::string_view keyword, const Json& value, const Json& json,
                     Schema& schema) {
    if (keyword == "allOf") {
      std::ranges::copy(schemas_of(value), std::back_inserter(schema.all_of));
      return true;
    }
    if (keyword != "$ref" && keyword != "$dynamicRef" && keyword != "$recursiveRef") return false;
    const Json* target = references_.resolve(json, string_of(value), keyword != "$ref");
    require(target != nullptr, value,
            "must lead to just one part of this schema. Tandem fetches no others");
    schema.all_of.push_back(schema_of(*target));
    return true;
  }

  bool read_by_table(std::string_view keyword, const Json& value, Schema& schema) {
    if (const auto slot = look_up(kSchemaKeywords, keyword)) {
      schema.*slot = schema_of(value);
    } else if (const auto list = look_up(kListKeywords, keyword)) {
      require(!value.empty() || keyword == "prefixItems", value, "must not be empty");
      schema.*list = schemas_of(value);
    } else {
      const bool is_least = keyword.starts_with("min");
      const auto range = is_least || keyword.starts_with("max")
                             ? look_up(kCountKeywords, keyword.substr(3))
                             : nullptr;
      if (range == nullptr) return false;
      if (is_least) (schema.*range).least = count_of(value);
      if (!is_least) (schema.*range).most = count_of(value);
    }
    return true;
  }

  bool read_values(std::string_view keyword, const Json& value, Schema& schema) {
    if (keyword == "type") {
      unsigned types = 0;
      for (const Json& name : value) {
        const unsigned named = look_up(kTypeNames, string_of(name));
        require(named != 0, name,
                "must be null, boolean, integer, number, string, array or object");
        types |= named;
      }
      schema.types = types;
      return true;
    }
    if (keyword != "enum" && keyword != "const") return false;
    require(keyword == "const" || value.is_array(), value, "must be an array");
    const bool narrows = schema.values.has_value();
    const std::set<std::string> earlier = std::exchange(schema.canonical_values, {});
    schema.values.emplace();
    for (const Json& each : keyword == "const" ? std::span(&value, 1)
                                               : std::span(value.get_ref<const Json::array_t&>())) {
      const std::string text = canonical_text(each);
      limits_.budget.spend(32 + text.size());
      if ((!narrows || earlier.contains(text)) && schema.canonical_values.insert(text).second)
        schema.values->push_back(&each);
    }
    return true;
  }

  static bool read_for_numbers(std::string_view keyword, const Json& value, const Json& json,
                               Schema& schema) {
    if (keyword == "multipleOf") {
      require(number_of(value) > Decimal(), value, "must be above 0");
      schema.multiple_of = number_of(value);
      return true;
    }
    const bool is_lower = keyword == "minimum" || keyword == "exclusiveMinimum";
    if (!is_lower && keyword != "maximum" && keyword != "exclusiveMaximum") return false;
    // In draft 4 the exclusive keywords are flags for the others.
    const auto exclusive = json.find(is_lower ? "exclusiveMinimum" : "exclusiveMaximum");
    const bool is_exclusive =
        exclusive != json.end() && (&*exclusive == &value || *exclusive == true);
    if (keyword.starts_with("exclusive") && value.is_boolean()) return true;
    (is_lower ? schema.minimums : schema.maximums).push_back({number_of(value), is_exclusive});
    return true;
  }

  bool read_for_strings(std::string_view keyword, const Json& value, Schema& schema) {
    if (keyword == "pattern") schema.pattern = pattern_of(string_of(value), value);
    if (keyword == "format") schema.format = string_of(value);
    return keyword == "pattern" || keyword == "format";
  }

  bool read_for_arrays(std::string_view keyword, const Json& value, const Json& json,
                       Schema& schema) {
    if (keyword == "items" && value.is_array()) {
      schema.prefix_items = schemas_of(value);
    } else if (keyword == "items" || (keyword == "additionalItems" && json.contains("items") &&
                                      json["items"].is_array())) {
      schema.items = schema_of(value);
    } else if (keyword == "uniqueItems") {
      require(value.is_boolean(), value, "must be a boolean");
      schema.unique_items = value.get<bool>();
    } else {
      return false;
    }
    return true;
  }

  bool read_for_objects(std::string_view keyword, const Json& value, Schema& schema) {
    if (keyword == "properties") {
      for (const auto& member : members_of(value)) {
        schema.property_order.emplace_back(member.first);
        attempt([&] { schema.properties.emplace(member.first, schema_of(member.second)); });
      }
      schema.lists_properties = true;
    } else if (keyword == "patternProperties") {
      for (const auto& [pattern, part] : members_of(value))
        schema.pattern_properties.emplace_back(pattern_of(pattern, part), schema_of(part));
    } else if (keyword == "required" &&
               !value.is_boolean()) {  // some tools make it a property's flag
      schema.required = names_of(value);
    } else if (keyword == "dependencies" || keyword == "dependentRequired" ||
               keyword == "dependentSchemas") {
      for (const auto& [name, part] : members_of(value))
        schema.dependents.emplace_back(
            name, part.is_array() ? requiring(names_of(part)) : schema_of(part));
    } else {
      return false;
    }
    return true;
  }

  const Schema* requiring(std::vector<std::string_view> names) {
    Schema& schema = add_schema();
    schema.own_keywords = 1;
    schema.required = std::move(names);
    return &schema;
  }

  // Whoever walks these can then use recursion.
  int height_in_place(const Schema& schema, int depth) {
    int& height = heights_[schema.number];
    if (depth + height > kMostSchemasInPlace) {
      throw field_error(
          param_,
          fmt::format(
              "has references that loop without going into a value, or over {} within each other",
              kMostSchemasInPlace));
    }
    if (height > 0) return height;
    Schemas parts = {schema.negated, schema.condition, schema.then, schema.otherwise};
    for (const Schemas* list : {&schema.all_of, &schema.any_of, &schema.one_of})
      parts.insert(parts.end(), list->begin(), list->end());
    for (const auto& [name, dependent] : schema.dependents) parts.push_back(dependent);
    limits_.budget.spend(parts.size());
    int below = 0;
    for (const Schema* part : parts) {
      if (part != nullptr) below = std::max(below, height_in_place(*part, depth + 1));
    }
    return height = below + 1;
  }

  SchemaDocument& document_;
  const Json& root_;
  const std::string& param_;
  bool lenient_;
  const DfaLimits& limits_;
  int draft_;
  References references_;
  std::map<const Json*, Schema*> known_;
  std::deque<std::pair<const Json*, Schema*>> unread_;
  std::vector<int> heights_;
};

SchemaDocument::SchemaDocument(std::shared_ptr<const Json> json, const std::string& param,
                               bool lenient, const DfaLimits& limits)
    : json_(std::move(json)) {
  Reader(*this, param, lenient, limits).read();
  bytes_ = schemas_.size() * sizeof(Schema);
  for (const auto& [text, pattern] : patterns_) bytes_ += pattern.bytes();
}

}  // namespace tandem::grammar
