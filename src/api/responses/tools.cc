#include "api/responses/tools.h"

#include <set>

#include "api/chat_fields.h"
#include "api/reply_block.h"
#include "api/shared_fields.h"
#include "text/reply/tool_set.h"

namespace tandem::responses {
namespace {

std::string qualified(std::string_view name_space, const std::string& name) {
  return name_space.empty() ? name : fmt::format("{}.{}", name_space, name);
}

Json custom_parameters(const JsonField& format) {
  Json schema = Json::parse(
      R"({"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]})");
  schema["properties"]["input"]["description"] =
      format && format["type"].string() == "grammar"
          ? fmt::format("Text that fits this {} grammar:\n{}", format["syntax"].string(),
                        format["definition"].string())
          : "Free text.";
  return schema;
}

// `preface` goes before its description.
void add_tool(const JsonField& field, const std::string& name_space, std::string_view preface,
              std::vector<Tool>& tools, DeclaredTools& declared) {
  const std::string& type = field["type"].string();
  if (type != "function" && type != "custom")
    refuse_unsupported(field["type"], "Only function, custom and namespace tools are");
  if (tools.size() == kMaxTools)
    field.refuse(fmt::format("is over the limit of {} tools", kMaxTools));
  Tool& tool = tools.emplace_back(read_flat_tool(field, "parameters"));
  const DeclaredTool own{tool.name, name_space, type == "custom"};
  tool.name = qualified(name_space, own.name);
  declared[tool.name] = own;
  Json& function = tool.definition["function"];
  function["name"] = tool.name;
  std::optional<std::string> description(preface);
  add_paragraph(description, function["description"].get_ref<const std::string&>());
  function["description"] = description.value_or("");
  if (own.is_custom) function["parameters"] = custom_parameters(field["format"]);
}

ToolChoice::Mode read_choice_mode(const JsonField& field) {
  if (field.string() == "auto") return ToolChoice::kAuto;
  if (field.string() == "none") return ToolChoice::kNone;
  if (field.string() != "required") field.refuse("must be auto, none or required");
  return ToolChoice::kRequired;
}

ToolChoice read_choice_of_tools(const JsonField& field, std::vector<Tool>& tools) {
  if (!field) return {};
  if (field.is_string()) return {.mode = read_choice_mode(field)};
  const std::string& type = field["type"].string();
  if (type == "function" || type == "custom")
    return {.mode = ToolChoice::kRequired, .name = flat_name(field), .param = field["name"].path()};
  if (type != "allowed_tools")
    refuse_unsupported(field["type"], "Only function, custom and allowed_tools are");
  std::set<std::string> allowed;
  for (const JsonField& tool : field["tools"].items(kMaxTools)) allowed.insert(flat_name(tool));
  std::erase_if(tools, [&](const Tool& tool) { return !allowed.contains(tool.name); });
  return {.mode = read_choice_mode(field["mode"])};
}

}  // namespace

DeclaredTools read_tools(const JsonField& body, Conversation& conversation) {
  constexpr std::size_t kLongestNamespace = 128;
  DeclaredTools declared;
  for (const JsonField& field : body["tools"].items(kMaxTools)) {
    const std::string& type = field["type"].string();
    // Codex offers it unasked. The model is not told of it.
    if (type.starts_with("web_search")) continue;
    if (type != "namespace") {
      add_tool(field, "", "", conversation.tools, declared);
      continue;
    }
    const JsonField name = field["name"];
    if (name.string().size() > kLongestNamespace)
      name.refuse(fmt::format("must have at most {} bytes", kLongestNamespace));
    // The first of its tools carries the namespace's description.
    std::string preface = as_text(field["description"]);
    for (const JsonField& inner : field["tools"].items(kMaxTools))
      add_tool(inner, name.string(), std::exchange(preface, {}), conversation.tools, declared);
  }
  conversation.tool_choice = read_choice_of_tools(body["tool_choice"], conversation.tools);
  conversation.tool_choice.parallel = body["parallel_tool_calls"].boolean_or(true);
  return declared;
}

std::string flat_name(const JsonField& field) {
  return qualified(as_text(field["namespace"]), field["name"].string());
}

std::string arguments_of_input(std::string_view input) {
  return fmt::format(R"({{"input": {}}})", to_json_string(input));
}

std::string input_of_arguments(const std::string& arguments) {
  const Json parsed = Json::parse(arguments, nullptr, false);
  const auto input = parsed.find("input");
  return input != parsed.end() && input->is_string() ? input->get<std::string>() : arguments;
}

}  // namespace tandem::responses
