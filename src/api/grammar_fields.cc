#include "api/grammar_fields.h"

#include <nlohmann/json.hpp>

#include "api/schema_check.h"
#include "sampling/constraint.h"

namespace tandem {
namespace {

constexpr std::size_t kMostGrammarBytes = 256 << 10;

GrammarSource read_schema(const JsonField& field) {
  if (!field) field.refuse("must be a JSON schema");
  // TGI takes one as a string too.
  std::optional<JsonDocument> quoted;
  try {
    if (field.is_string()) quoted.emplace(field.string());
  } catch (const RequestError&) {
    field.refuse("must be a JSON schema, or a string that holds one");
  }
  const JsonField schema(quoted ? quoted->root().json() : field.json(), field.path());
  GrammarSource grammar{GrammarSource::kJsonSchema, SchemaCheck().schema(schema, true).dump()};
  require_usable(grammar, field, true);
  return grammar;
}

GrammarSource read_regex(const JsonField& field) {
  GrammarSource grammar{GrammarSource::kRegex, SchemaCheck().regex(field)};
  require_usable(grammar, field, true);
  return grammar;
}

}  // namespace

std::optional<GrammarSource> read_format(const JsonField& field) {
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
  return GrammarSource{GrammarSource::kJsonSchema,
                       R"({"type": "object", "additionalProperties": true})"};
}

void require_usable(const GrammarSource& grammar, const JsonField& field, bool strict) {
  if (grammar.text.size() > kMostGrammarBytes) {
    field.refuse(fmt::format("makes a grammar of {} bytes, over the limit of {}",
                             grammar.text.size(), kMostGrammarBytes));
  }
  std::vector<std::string> ignored;
  try {
    ignored = check_grammar(grammar);
  } catch (const Error& error) {
    field.refuse("is not valid: " + shortened(error.what()));
  }
  for (const std::string& warning : ignored) {
    // Pydantic writes its tagged unions so, and their tags keep the choices apart.
    if (strict && warning.find("oneOf") == warning.npos)
      field.refuse("cannot be enforced: " + shortened(warning));
  }
}

void add_grammar(GrammarSource grammar, Request& request, TextOptions& text) {
  request.rules.grammars.push_back(std::move(grammar));
  // The text has to be just what the grammar saw.
  text.detokenizer.starts_text = false;
  text.detokenizer.keeps_reply_markers = true;
}

}  // namespace tandem
