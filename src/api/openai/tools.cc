#include "api/openai/tools.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "api/grammar_fields.h"
#include "api/schema_check.h"
#include "api/shared_fields.h"
#include "text/reply/call_header.h"

namespace tandem::openai {
namespace {

constexpr std::size_t kMostTools = 1 << 12;
// In a row. A model that is free to write more can get lost in them.
constexpr int kMostBlanks = 1;

// Names become part of the calls' markup.
void check_name(const JsonField& name) {
  const auto is_markup = [](unsigned char letter) {
    return letter <= ' ' || std::string_view("\"\\<>[]{}").find(letter) != std::string_view::npos;
  };
  if (name.string().size() > 128 || std::ranges::any_of(name.string(), is_markup)) {
    name.refuse("must have at most 128 bytes, and no blanks, quotes, backslashes or brackets");
  }
}

Json literal(const std::string& text) { return {{"type", "const_string"}, {"value", text}}; }
Json wrapped(const char* type, Json content) {
  return {{"type", type}, {"content", std::move(content)}};
}
Json joined(const char* type, Json::array_t elements) {
  std::erase(elements, literal(""));
  return {{"type", type}, {"elements", std::move(elements)}};
}

Json arguments_of(const JsonField& function, CallFormat format, SchemaCheck& check) {
  const JsonField parameters = function["parameters"];
  const bool strict = function["strict"].boolean_or(false);
  Json schema = check.schema(parameters, strict);
  if (!schema.is_object()) schema = Json::object();
  if (!schema.contains("type") && !schema.contains("$ref")) schema["type"] = "object";
  if (!schema.contains("additionalProperties")) schema["additionalProperties"] = false;
  require_usable({GrammarSource::kJsonSchema, schema.dump()}, parameters, strict);
  return {{"type", "json_schema"},
          {"json_schema", std::move(schema)},
          {"style", format == CallFormat::kQwenXml ? "qwen_xml" : "json"},
          {"max_whitespace_cnt", kMostBlanks}};
}

}  // namespace

void check_function(const JsonField& entry) {
  if (const JsonField type = entry["type"]; type && type.string() != "function") {
    refuse_unsupported(type, "Only 'function' is");
  }
  const JsonField name = entry["function"]["name"];
  if (name.string().empty()) name.refuse("must not be empty");
}

Tools::Tools(const JsonField& body)
    : list_(body["tools"]), parallel_(body["parallel_tool_calls"].boolean_or(true)) {
  std::set<std::string> names;
  for (const JsonField& tool : list_.items(kMostTools)) {
    check_function(tool);
    const JsonField name = tool["function"]["name"];
    check_name(name);
    if (!names.insert(name.string()).second) name.refuse("is that of an earlier tool too");
  }
  const JsonField choice = body["tool_choice"];
  if (choice && !choice.is_string()) {
    check_function(choice);
    named_ = choice["function"]["name"].string();
    if (!names.contains(*named_)) choice["function"]["name"].refuse("must name one of the 'tools'");
  }
  const std::string mode = choice.is_string() ? choice.string() : "auto";
  // TGI takes a bare name.
  if (mode != "auto" && mode != "none" && mode != "required") {
    if (!names.contains(mode))
      choice.refuse("must be auto, none, required, or name one of the 'tools'");
    named_ = mode;
  }
  must_call_ = named_ || mode == "required";
  if (must_call_ && names.empty()) choice.refuse("needs 'tools'");
  offered_ = !names.empty() && mode != "none";
}

bool Tools::has_strict() const {
  return std::ranges::any_of(list_.items(kMostTools), [](const JsonField& tool) {
    return tool["function"]["strict"].boolean_or(false);
  });
}

GrammarSource Tools::grammar(CallFormat format, bool allows_prose) const {
  const CallSyntax syntax = CallSyntax::of(format);
  SchemaCheck check;
  Json::array_t choices;
  // Llama's calls have no marker, and other JSON is prose.
  const auto markers = reply::CallMarkers::of(format).first;
  std::vector<std::string> starts(markers.begin(), markers.end());
  if (format == CallFormat::kLlama) starts = {std::string(kLlamaCalls), R"({"type": "function")"};
  for (const JsonField& tool : list_.items(kMostTools)) {
    const std::string& name = tool["function"]["name"].string();
    if (named_ && name != *named_) continue;
    if (format == CallFormat::kLlama) starts.push_back(syntax.before_name + name + '"');
    choices.push_back(joined("sequence", {literal(syntax.before_name + name + syntax.after_name),
                                          arguments_of(tool["function"], format, check),
                                          literal(syntax.after_arguments)}));
  }
  Json call = joined("or", std::move(choices));
  // Llama is trained to make one at a time.
  if (parallel() && format != CallFormat::kLlama) {
    call =
        joined("sequence",
               {call, wrapped("star", joined("sequence", {literal(syntax.between_calls), call}))});
  }
  Json whole =
      joined("sequence", {literal(syntax.before_calls), call, literal(syntax.after_calls)});
  if (allows_prose) {
    const Json prose = {{"type", "any_text"}, {"excludes", starts}};
    whole = joined("sequence", {prose, wrapped("optional", whole)});
  }
  GrammarSource grammar{GrammarSource::kStructuralTag, whole.dump()};
  require_usable(grammar, list_, false);
  return grammar;
}

}  // namespace tandem::openai
