#include "grammar/call_grammar.h"

#include <nlohmann/json.hpp>

#include "grammar/schema_check.h"
#include "grammar/source_check.h"
#include "text/reply/call_header.h"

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

Json arguments_of(const CallableTool& tool, CallFormat format, SchemaCheck& check) {
  Json schema = check.schema({tool.parameters, tool.param}, tool.strict);
  if (!schema.is_object()) schema = Json::object();
  if (!schema.contains("type") && !schema.contains("$ref")) schema["type"] = "object";
  if (!schema.contains("additionalProperties")) schema["additionalProperties"] = false;
  require_usable({GrammarSource::kJsonSchema, schema.dump()}, tool.param, tool.strict);
  return {{"type", "json_schema"},
          {"json_schema", std::move(schema)},
          {"style", format == CallFormat::kQwenXml ? "qwen_xml" : "json"},
          {"max_whitespace_cnt", kMostBlanks}};
}

}  // namespace

GrammarSource call_grammar(std::span<const CallableTool> tools, CallFormat format,
                           const CallGrammarOptions& options) {
  const CallSyntax syntax = CallSyntax::of(format);
  SchemaCheck check;
  Json::array_t choices;
  // Llama's calls have no marker, and other JSON is prose.
  const auto markers = reply::CallMarkers::of(format).first;
  std::vector<std::string> starts(markers.begin(), markers.end());
  if (format == CallFormat::kLlama) starts = {std::string(kLlamaCalls), R"({"type": "function")"};
  for (const CallableTool& tool : tools) {
    if (format == CallFormat::kLlama) starts.push_back(syntax.before_name + tool.name + '"');
    choices.push_back(
        joined("sequence", {literal(syntax.before_name + tool.name + syntax.after_name),
                            arguments_of(tool, format, check), literal(syntax.after_arguments)}));
  }
  Json call = joined("or", std::move(choices));
  // Llama is trained to make one at a time.
  if (options.parallel && format != CallFormat::kLlama) {
    call =
        joined("sequence",
               {call, wrapped("star", joined("sequence", {literal(syntax.between_calls), call}))});
  }
  Json whole =
      joined("sequence", {literal(syntax.before_calls), call, literal(syntax.after_calls)});
  if (options.allows_prose) {
    const Json prose = {{"type", "any_text"}, {"excludes", starts}};
    whole = joined("sequence", {prose, wrapped("optional", whole)});
  }
  GrammarSource grammar{GrammarSource::kStructuralTag, whole.dump()};
  require_usable(grammar, options.param, false);
  return grammar;
}

}  // namespace tandem
