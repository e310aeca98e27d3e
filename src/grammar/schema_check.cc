#include "grammar/schema_check.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "grammar/pattern_check.h"
#include "grammar/xgrammar/json_pattern.h"

namespace tandem {
namespace {

using Keywords = std::span<const std::string_view>;

constexpr std::size_t kMostChoices = 1 << 12;
constexpr int kMostLeastBytes = 1 << 15;
constexpr int kMostRequiredReferences = 32;  // within each other
constexpr double kEndless = std::numeric_limits<double>::infinity();

constexpr double kMostWork = 8000;
constexpr double kSchemaWork = 0.5;
constexpr double kReferenceWork = 8;
constexpr double kKeyPairWork = 0.01;
constexpr double kValueByteWork = 0.02;
constexpr double kDigitPairWork = 0.001;
constexpr double kShareOfPatternWork = 0.4;  // in a schema it becomes a faster kind of rule

constexpr std::string_view kNeedsEscapes =
    "must have matches without quotes, backslashes and control characters";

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
constexpr std::string_view kValues[] = {"const", "enum"};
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
    for (const Keywords keywords :
         std::array<Keywords, 4>{kExclusive, kValues, kStructural, kTyped}) {
      const auto other = first_of(schema, keywords, exclusive);
      if (!other.empty())
        schema[other].refuse(
            fmt::format("is not supported beside '{}'. Move it inside", exclusive));
    }
  }
  if (const auto values = first_of(schema, kValues); !values.empty()) {
    if (const auto other = first_of(schema, kTyped); !other.empty())
      schema[other].refuse(fmt::format("is not supported beside '{}'", values));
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

void require_affordable(double work, const JsonField& field) {
  if (!(work <= kMostWork)) {
    field.refuse(
        "would take too long to compile. Use fewer or shorter patterns, counted repeats, "
        "references and optional properties");
  }
}

// XGrammar walks all the text that a grammar forces, at every step.
void require_short(double least_bytes, const JsonField& field) {
  if (!(least_bytes <= kMostLeastBytes))
    field.refuse(fmt::format("has a part with no end, or with no match of at most {} bytes",
                             kMostLeastBytes));
}

Json::json_pointer pointer_in(const std::string& reference) {
  std::string text;
  for (std::size_t i = 1; i < reference.size(); ++i) {
    unsigned char byte = reference[i];
    if (byte == '%' && i + 2 < reference.size()) {
      std::from_chars(&reference[i + 1], &reference[i + 3], byte, 16);
      i += 2;
    }
    text += static_cast<char>(byte);
  }
  return Json::json_pointer(text);
}

double number_or(const Json& schema, const char* keyword, double absent) {
  const auto found = schema.find(keyword);
  return found != schema.end() && found->is_number() ? found->get<double>() : absent;
}

bool lists(const Json& names, const Json& name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool has_type(const Json& value, const Json& types) {
  const bool is_whole = value.is_number() && std::fmod(value.get<double>(), 1) == 0;
  return lists(types, value.type_name()) || (is_whole && lists(types, "integer"));
}

// XGrammar looks at nothing beside `const` and `enum`.
void require_typed_values(const JsonField& schema, Json& copy) {
  const auto is_stray = [&](const Json& value) {
    return schema["type"] && !has_type(value, *schema["type"].json());
  };
  if (copy.contains("const")) {
    const Json& value = copy["const"];
    if (is_stray(value) || (schema["enum"] && !lists(*schema["enum"].json(), value)))
      schema["const"].refuse("contradicts the 'type' or 'enum' beside it");
    if (value.is_number_unsigned() && value.get<std::uint64_t>() > INT64_MAX)
      schema["const"].refuse("must fit a signed integer of 64 bits");
  } else if (schema["enum"].item_count() > 0) {
    if (std::erase_if(copy["enum"].get_ref<Json::array_t&>(), is_stray) ==
        schema["enum"].item_count())
      schema["enum"].refuse("has no value of the 'type' beside it");
  }
}

// Bounded numbers have six decimals.
void require_room(const JsonField& field) {
  const Json& schema = *field.json();
  const double least = std::max(number_or(schema, "minimum", -kEndless),
                                number_or(schema, "exclusiveMinimum", -kEndless));
  const double most = std::min(number_or(schema, "maximum", kEndless),
                               number_or(schema, "exclusiveMaximum", kEndless));
  if (least <= most && most - least < 2e-6 && (least != most || std::fmod(least, 1) != 0))
    field.refuse("has bounds less than 0.000002 apart. Use 'const'");
}

// XGrammar's own allow 31 February, a 61st second and leading zeros, which parsers refuse.
std::optional<std::string> pattern_of_format(const Json& format) {
  std::string date = R"(([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
                     R"((0[13578]|1[02])-31)|([1-9]\d(0[48]|[2468][048]|[13579][26])|)"
                     R"(([2468][048]|[13579][26])00)-02-29))";
  std::string time = R"(([01]\d|2[0-3])(:[0-5]\d){2}(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))";
  const std::string byte = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  if (format == "date") return date;
  if (format == "time") return time;
  if (format == "date-time") return date + "T" + time;
  if (format == "ipv4") return fmt::format(R"(({0}\.){{3}}{0})", byte);
  return std::nullopt;
}

// Visits each part of one schema once, together with the same part of a copy that it may change.
class Walk {
 public:
  Walk(const JsonField& root, double& work) : root_(root), copy_(*root.json()), work_(work) {}

  Json run(bool strict) && {
    visit(root_, copy_, strict);
    // They can lead to where no keyword does.
    for (std::size_t done = 0; done < references_.size();) {
      const std::string reference = references_[done++];  // a visit may add more
      const JsonField target(targets_[reference].schema, root_.path() + reference);
      if (!visited_.contains(target.json())) visit(target, copy_[pointer_in(reference)], strict);
    }
    // Each round follows one more reference.
    for (int round = 0; round < kMostRequiredReferences; ++round) {
      bool changed = false;
      for (auto& [reference, target] : targets_) {
        const double least = least_bytes(*target.schema);
        changed |= std::exchange(target.least_bytes, least) != least;
      }
      if (!changed) break;
    }
    for (const auto& [json, path] : visited_) require_short(least_bytes(*json), {json, path});
    return std::move(copy_);
  }

 private:
  struct Target {
    const Json* schema;
    double least_bytes = kEndless;
  };

  void charge(double work) { require_affordable(work_ += work, root_); }

  void visit(const JsonField& schema, Json& copy, bool strict) {
    if (!schema || schema.json()->is_boolean()) return;
    if (!schema.json()->is_object() || !copy.is_object())
      schema.refuse("must be a JSON schema: an object, or a boolean");
    if (!visited_.emplace(schema.json(), schema.path()).second) return;
    charge(kSchemaWork);
    if (schema["description"].is_string()) copy.erase("description");  // to keep grammars small
    if (const JsonField reference = schema["$ref"]) follow(reference.string());
    if (strict) {
      require_enforced(schema);
      require_typed_values(schema, copy);
    }
    require_room(schema);
    respell_string(schema, copy, strict);
    charge_for_keys(schema);
    charge_for_values(schema);
    for (const char* keyword : {"properties", "patternProperties", "$defs", "definitions"}) {
      for (const auto& [name, value] : schema[keyword].members())
        visit(value, copy[keyword][name], strict);
    }
    for (const char* keyword : {"anyOf", "oneOf", "allOf", "prefixItems"}) {
      std::size_t index = 0;
      for (const JsonField& choice : schema[keyword].items(kMostChoices))
        visit(choice, copy[keyword][index++], strict);
    }
    for (const char* keyword :
         {"items", "additionalProperties", "unevaluatedItems", "unevaluatedProperties"}) {
      if (schema[keyword]) visit(schema[keyword], copy[keyword], strict);
    }
    respell_key_patterns(schema, copy);
    if (strict) require_choices_of_its_type(schema);
    // Their type goes without saying.
    if (schema["propertyNames"]) visit(schema["propertyNames"], copy["propertyNames"], false);
  }

  // XGrammar reports those that lead nowhere.
  void follow(const std::string& reference) {
    if (!reference.starts_with('#') || targets_.contains(reference)) return;
    try {
      targets_.emplace(reference, Target{&root_.json()->at(pointer_in(reference))});
    } catch (const Json::exception&) {
      return;
    }
    references_.push_back(reference);
    charge(kReferenceWork);
  }

  // XGrammar passes over a `type` beside them.
  void require_choices_of_its_type(const JsonField& schema) const {
    const JsonField types = schema["type"];
    for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
      for (const JsonField& choice : schema[keyword].items(kMostChoices)) {
        if (types && !is_within(*choice.json(), *types.json()))
          types.refuse(fmt::format("is not supported beside '{}'. Move it inside", keyword));
      }
    }
    if (types && schema["$ref"] && !is_within(*schema.json(), *types.json()))
      types.refuse("is not supported beside '$ref'. Move it inside");
  }

  bool is_within(const Json& choice, const Json& types) const {
    const Target* target = target_of(choice);
    const Json& schema = target != nullptr ? *target->schema : choice;
    if (schema.contains("const")) return has_type(schema["const"], types);
    if (schema.contains("type")) return lists(types, schema["type"]) || types == schema["type"];
    return schema.contains("properties") && lists(types, "object");
  }

  const Target* target_of(const Json& schema) const {
    if (!schema.contains("$ref") || !schema["$ref"].is_string()) return nullptr;
    const auto found = targets_.find(schema["$ref"].get_ref<const std::string&>());
    return found == targets_.end() ? nullptr : &found->second;
  }

  // Nothing if it would break JSON.
  std::optional<Pattern> read(const std::string& text, const JsonField& field) {
    Pattern pattern = read_pattern(text, field);
    require_short(pattern.fixed_bytes, field);
    charge(pattern.work * kShareOfPatternWork);
    try {
      return fits_json_string(pattern.text) ? std::optional(std::move(pattern)) : std::nullopt;
    } catch (const Error& error) {
      field.refuse("is not valid: " + shortened(error.what()));
    }
  }

  void respell_string(const JsonField& schema, Json& copy, bool strict) {
    if (const JsonField field = schema["pattern"]) {
      const std::optional<Pattern> pattern = read(field.string(), field);
      if (!pattern && strict) field.refuse(kNeedsEscapes);
      if (pattern) {
        copy["pattern"] = pattern->text;
        copy.erase("format");  // which would win
        pattern_bytes_[schema.json()] = pattern->fixed_bytes;
      } else {
        copy.erase("pattern");
      }
    } else if (const auto pattern = pattern_of_format(copy.value("format", Json()))) {
      copy["pattern"] = read_pattern(*pattern, schema).text;
      copy.erase("format");
    }
  }

  void respell_key_patterns(const JsonField& schema, Json& copy) {
    if (!schema["patternProperties"]) return;
    Json respelled = Json::object();
    for (const auto& [key, value] : schema["patternProperties"].members()) {
      const std::optional<Pattern> pattern = read(std::string(key), value);
      if (!pattern) value.refuse(kNeedsEscapes);
      respelled[pattern->text] = std::move(copy["patternProperties"][key]);
    }
    copy["patternProperties"] = std::move(respelled);
  }

  void charge_for_keys(const JsonField& schema) {
    const auto all = static_cast<double>(schema["properties"].members().size());
    const JsonField required = schema["required"];  // some tools give it as a property's flag
    const auto listed = static_cast<double>(required.is_array() ? required.item_count() : 0);
    const double optional = std::max(0.0, all - listed);
    const double counted = std::max(number_or(*schema.json(), "minProperties", 0),
                                    number_or(*schema.json(), "maxProperties", 0));
    charge(optional * optional * kKeyPairWork + all * std::clamp(counted, 0.0, all) * kSchemaWork);
  }

  void charge_for_values(const JsonField& field) {
    const Json& schema = *field.json();
    for (const Json& value : schema.value("enum", Json())) {
      const auto bytes = static_cast<double>(value.dump().size());
      require_short(bytes, field["enum"]);
      charge(bytes * kValueByteWork);
    }
    for (const char* bound : {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}) {
      const double digits = std::log10(1 + std::abs(number_or(schema, bound, 0)));
      charge(digits * digits * kDigitPairWork);
    }
    // It takes a rule for each remainder, and passes over larger ones.
    charge(std::clamp(number_or(schema, "multipleOf", 0), 0.0, 1024.0) * kSchemaWork);
  }

  // Only about, and without the free text of strings.
  double least_bytes(const Json& schema) const {
    if (!schema.is_object()) return 1;
    if (const Target* target = target_of(schema)) return target->least_bytes;
    if (schema.contains("const")) return static_cast<double>(schema["const"].dump().size());
    if (const auto found = pattern_bytes_.find(&schema); found != pattern_bytes_.end())
      return found->second;
    for (const std::string_view keyword : {"enum", "anyOf", "oneOf", "allOf"}) {
      if (!schema.contains(keyword)) continue;
      double least = kEndless;
      for (const Json& choice : schema[keyword]) {
        least = std::min(least, keyword == "enum" ? static_cast<double>(choice.dump().size())
                                                  : least_bytes(choice));
      }
      return least;
    }
    if (schema.contains("type") && lists(schema["type"], "null")) return 1;
    double bytes = 2;
    if (schema.contains("properties") && schema.contains("required")) {
      for (const auto& [name, value] : schema["properties"].items()) {
        if (lists(schema["required"], name))
          bytes += static_cast<double>(name.size()) + 4 + least_bytes(value);
      }
    }
    if (schema.contains("prefixItems")) {
      for (const Json& item : schema["prefixItems"]) bytes += least_bytes(item);
    }
    if (const double items = number_or(schema, "minItems", 0); items > 0)
      bytes += items * (1 + (schema.contains("items") ? least_bytes(schema["items"]) : 1));
    return bytes;
  }

  const JsonField& root_;
  Json copy_;
  double& work_;
  std::map<const Json*, std::string> visited_;  // with their paths
  std::map<const Json*, double> pattern_bytes_;
  std::vector<std::string> references_;
  std::map<std::string, Target> targets_;
};

}  // namespace

Json SchemaCheck::schema(const JsonField& schema, bool strict) {
  return schema ? Walk(schema, work_).run(strict) : Json::object();
}

std::string SchemaCheck::regex(const JsonField& field) {
  Pattern pattern = read_pattern(field.string(), field);
  require_short(pattern.fixed_bytes, field);
  require_affordable(work_ += pattern.work, field);
  return std::move(pattern.text);
}

}  // namespace tandem
