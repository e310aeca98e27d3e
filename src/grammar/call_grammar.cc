#include "grammar/call_grammar.h"

#include <nlohmann/json.hpp>

#include "grammar/schema_check.h"
#include "grammar/source_check.h"

namespace tandem {
namespace {

// In a row. A model that is free to write more can get lost in them.
constexpr int kMostBlanks = 1;

Json literal(const std::string& text) { return {{"type", "const_string"}, {"value", text}}; }
Json wrapped(const char* type, Json content) {
  return {{"type", type}, {"content", std::move(content)}};
}
Json joined(const char* type, Json::array_t elements) {
  std::erase(elements, literal(""));
  return {{"type", type}, {"elements", std::move(elements)}};
}

Json arguments_of(const CallableTool& tool, const CallFormat& format, SchemaCheck& check) {
  Json schema = check.schema({tool.parameters, tool.param}, tool.strict);
  if (!schema.is_object()) schema = Json::object();
  if (!schema.contains("type") && !schema.contains("$ref")) schema["type"] = "object";
  if (!schema.contains("additionalProperties")) schema["additionalProperties"] = false;
  require_usable({GrammarSource::kJsonSchema, schema.dump()}, tool.param, tool.strict);
  return {{"type", "json_schema"},
          {"json_schema", std::move(schema)},
          {"style", format.has_xml_arguments ? "qwen_xml" : "json"},
          {"max_whitespace_cnt", kMostBlanks}};
}

// What prose must not hold, since the parser would take it for a call.
std::vector<std::string> call_starts(std::span<const CallableTool> tools,
                                     const CallFormat& format) {
  std::vector<std::string> starts(format.openers.begin(), format.openers.end());
  if (!format.has_unmarked_calls) return starts;
  // JSON that names no tool is prose.
  std::erase(starts, "{");
  starts.emplace_back(R"({"type": "function")");
  for (const CallableTool& tool : tools)
    starts.push_back(format.syntax.before_name + tool.name + '"');
  return starts;
}

}  // namespace

GrammarSource call_grammar(std::span<const CallableTool> tools, const CallFormat& format,
                           const CallGrammarOptions& options) {
  const CallSyntax& syntax = format.syntax;
  SchemaCheck check;
  Json::array_t choices;
  for (const CallableTool& tool : tools) {
    choices.push_back(
        joined("sequence", {literal(syntax.before_name + tool.name + syntax.after_name),
                            arguments_of(tool, format, check), literal(syntax.after_arguments)}));
  }
  Json call = joined("or", std::move(choices));
  if (options.parallel && !format.one_call_a_turn) {
    call =
        joined("sequence",
               {call, wrapped("star", joined("sequence", {literal(syntax.between_calls), call}))});
  }
  Json opening = literal(syntax.before_calls);
  if (!format.other_before_calls.empty())
    opening = joined("or", {opening, literal(format.other_before_calls)});
  Json whole = joined("sequence", {opening, call, literal(syntax.after_calls)});
  if (options.allows_prose) {
    const Json prose = {{"type", "any_text"}, {"excludes", call_starts(tools, format)}};
    whole = joined("sequence", {prose, wrapped("optional", whole)});
  }
  GrammarSource grammar{GrammarSource::kStructuralTag, whole.dump()};
  require_usable(grammar, options.param, false);
  return grammar;
}

}  // namespace tandem
