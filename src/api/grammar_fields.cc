#include "api/grammar_fields.h"

#include <nlohmann/json.hpp>

#include "api/shared_fields.h"

namespace tandem {
namespace {

constexpr std::size_t kMostChoiceTexts = 1 << 16;

AnswerFormat format_of(AnswerFormat::Kind kind, const Json& value, const JsonField& field) {
  return {kind, std::make_shared<const Json>(value), field.path()};
}

AnswerFormat any_object(const JsonField& field) {
  return format_of(AnswerFormat::kJsonSchema, Json{{"type", "object"}}, field);
}

AnswerFormat read_schema(const JsonField& field) {
  if (!field) field.refuse("must be a JSON schema");
  // TGI and vLLM take one as a string too.
  std::optional<JsonDocument> quoted;
  try {
    if (field.is_string()) quoted.emplace(field.string());
  } catch (const FieldError&) {
    field.refuse("must be a JSON schema, or a string that holds one");
  }
  return format_of(AnswerFormat::kJsonSchema, *(quoted ? quoted->root() : field).json(), field);
}

AnswerFormat read_regex(const JsonField& field) {
  return format_of(AnswerFormat::kRegex, field.string(), field);
}

AnswerFormat read_choice(const JsonField& field) {
  for (const JsonField& text : field.items(kMostChoiceTexts)) text.string();
  return format_of(AnswerFormat::kChoice, *field.json(), field);
}

AnswerFormat read_grammar(const JsonField& field) {
  return format_of(AnswerFormat::kGbnf, field.string(), field);
}

}  // namespace

std::optional<AnswerFormat> read_format(const JsonField& field) {
  if (!field) return std::nullopt;
  const std::string& type = field["type"].string();
  const JsonField value = field["value"];
  if (type == "text") return std::nullopt;
  if (type == "regex") return read_regex(value);
  if (type == "json_schema") return read_schema((value ? value : field["json_schema"])["schema"]);
  if (type != "json" && type != "json_object")
    field["type"].refuse("must be text, json_object, json_schema, json or regex");
  if (value || type == "json") return read_schema(value);
  if (field["schema"]) return read_schema(field["schema"]);
  return any_object(field);
}

std::optional<AnswerFormat> read_flat_format(const JsonField& field) {
  if (!field) return std::nullopt;
  const std::string& type = field["type"].string();
  if (type == "text") return std::nullopt;
  if (type == "json_object") return any_object(field);
  if (type != "json_schema") field["type"].refuse("must be text, json_object or json_schema");
  return read_schema(field["schema"]);
}

std::optional<AnswerFormat> read_json_or_schema(const JsonField& field) {
  if (!field.is_active()) return std::nullopt;
  if (!field.is_string()) return read_schema(field);
  if (field.string() != "json") field.refuse("must be 'json' or a JSON schema");
  return any_object(field);
}

std::optional<AnswerFormat> read_any_format(const JsonField& body) {
  const JsonField outputs = body["structured_outputs"];
  refuse_if_active(body, {"grammar_lazy", "structural_tag"});
  refuse_if_active(outputs, {"structural_tag"});
  const std::pair<JsonField, AnswerFormat (*)(const JsonField&)> fields[] = {
      {body["json_schema"], read_schema},   {body["grammar"], read_grammar},
      {body["guided_json"], read_schema},   {body["guided_regex"], read_regex},
      {body["guided_choice"], read_choice}, {body["guided_grammar"], read_grammar},
      {outputs["json"], read_schema},       {outputs["regex"], read_regex},
      {outputs["choice"], read_choice},     {outputs["grammar"], read_grammar}};
  std::optional<AnswerFormat> format = read_format(body["response_format"]);
  if (const JsonField flag = outputs["json_object"]; !format && flag.boolean_or(false))
    format = any_object(flag);
  for (const auto& [field, read] : fields) {
    // llama.cpp's clients send an empty grammar for none.
    if (!field || (read == read_grammar && !field.is_active())) continue;
    AnswerFormat other = read(field);
    const bool refines = format && other.kind == AnswerFormat::kJsonSchema &&
                         *format->value == *any_object(field).value;
    if (format && !refines && (format->kind != other.kind || *format->value != *other.value))
      field.refuse(fmt::format("cannot be used together with '{}'", format->param));
    format = std::move(other);
  }
  return format;
}

}  // namespace tandem
