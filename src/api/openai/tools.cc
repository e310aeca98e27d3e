#include "api/openai/tools.h"

#include <algorithm>
#include <set>

#include "api/shared_fields.h"
#include "grammar/call_grammar.h"

namespace tandem::openai {
namespace {

constexpr std::size_t kMostTools = 1 << 12;

// Names become part of the calls' markup.
void check_name(const JsonField& name) {
  const auto is_markup = [](unsigned char letter) {
    return letter <= ' ' || std::string_view("\"\\<>[]{}").find(letter) != std::string_view::npos;
  };
  if (name.string().size() > 128 || std::ranges::any_of(name.string(), is_markup)) {
    name.refuse("must have at most 128 bytes, and no blanks, quotes, backslashes or brackets");
  }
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
  std::vector<CallableTool> callable;
  for (const JsonField& tool : list_.items(kMostTools)) {
    const JsonField function = tool["function"];
    const std::string& name = function["name"].string();
    if (named_ && name != *named_) continue;
    const JsonField schema = function["parameters"];
    callable.push_back({name, schema.json(), function["strict"].boolean_or(false), schema.path()});
  }
  return call_grammar(callable, format, {parallel(), allows_prose, list_.path()});
}

}  // namespace tandem::openai
