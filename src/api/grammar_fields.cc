#include "api/grammar_fields.h"

#include "grammar/schema_grammar.h"

namespace tandem {
namespace {

GrammarSource read_schema(const JsonField& field) {
  if (!field) field.refuse("must be a JSON schema");
  // TGI takes one as a string too.
  std::optional<JsonDocument> quoted;
  try {
    if (field.is_string()) quoted.emplace(field.string());
  } catch (const FieldError&) {
    field.refuse("must be a JSON schema, or a string that holds one");
  }
  return json_schema_grammar(*(quoted ? quoted->root() : field).json(), field.path());
}

}  // namespace

std::optional<GrammarSource> read_format(const JsonField& field) {
  if (!field) return std::nullopt;
  const std::string& type = field["type"].string();
  const JsonField value = field["value"];
  if (type == "text") return std::nullopt;
  if (type == "regex") return regex_grammar(value.string(), value.path());
  if (type == "json_schema") return read_schema((value ? value : field["json_schema"])["schema"]);
  if (type != "json" && type != "json_object")
    field["type"].refuse("must be text, json_object, json_schema, json or regex");
  if (value || type == "json") return read_schema(value);
  if (field["schema"]) return read_schema(field["schema"]);
  return json_object_grammar();
}

}  // namespace tandem
