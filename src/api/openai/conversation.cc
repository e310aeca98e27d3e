#include "api/openai/conversation.h"

#include <algorithm>

#include "api/chat_fields.h"
#include "api/shared_fields.h"

namespace tandem::openai {
namespace {

void add_line(std::optional<std::string>& text, std::string_view line) {
  text ? text->append("\n").append(line) : text.emplace(line);
}

// Anthropic's clients send a string, and Mistral's a list of text parts.
void read_thinking_part(const JsonField& thinking, std::optional<std::string>& reasoning) {
  if (!thinking.is_array()) return add_line(reasoning, thinking.string());
  for (const JsonField& part : thinking.items(kMaxItems))
    add_line(reasoning, part["text"].string());
}

void read_parts(const JsonField& content, Message& message) {
  const bool may_think = message.role == Role::kAssistant;
  std::optional<std::string> reasoning;
  for (const JsonField& part : content.items(kMaxItems)) {
    const std::string& type = part["type"].string();
    if (type == "text" || type == "refusal") {
      add_line(message.text, part[type].string());
    } else if (may_think && type == "thinking") {
      read_thinking_part(part[type], reasoning);
    } else if (!may_think || type != "redacted_thinking") {  // which only its maker can read
      part.refuse(fmt::format("has the type '{}', but only text parts are supported", type));
    }
  }
  if (!message.text) message.text.emplace();
  // Some clients send it both ways.
  if (!reasoning || reasoning == message.reasoning) return;
  if (message.reasoning == "") message.reasoning.reset();
  add_line(message.reasoning, *reasoning);
}

// Of a tool, or of a call or a choice of one.
JsonField function_name(const JsonField& entry) {
  if (const JsonField type = entry["type"]; type && type.string() != "function") {
    refuse_unsupported(type, "Only 'function' is");
  }
  JsonField name = entry["function"]["name"];
  if (name.string().empty()) name.refuse("must not be empty");
  return name;
}

// Clients have several names for it.
std::optional<std::string> read_reasoning(const JsonField& message) {
  for (const char* name : {"reasoning_content", "thinking", "reasoning"}) {
    if (message[name].is_string()) return message[name].string();
  }
  return std::nullopt;
}

Message read_message(const JsonField& field) {
  Message message{.role = read_role(field["role"]),
                  .reasoning = read_reasoning(field),
                  .call_id = as_text(field["tool_call_id"])};
  refuse_if_active(field, {"audio", "function_call", "images"});
  for (const JsonField& call : field["tool_calls"].items(kMaxItems)) {
    const std::string name = function_name(call).string();
    message.calls.push_back(
        {as_text(call["id"]), name, as_text(call["function"]["arguments"], "{}")});
  }
  if (const JsonField content = field["content"]; content.is_string()) {
    message.text = content.string();
  } else if (content.is_array()) {
    read_parts(content, message);
  } else if (!content && message.role != Role::kAssistant &&
             (message.role == Role::kTool || field.json()->contains("content"))) {
    message.text = "";  // such as a tool that returned None
  } else if (content || message.role != Role::kAssistant) {
    content.refuse("must be a string or an array of text parts");
  }
  for (const auto& [key, value] : field.members()) {
    if (value && key != "role" && key != "content" && key != "tool_calls")
      message.template_fields.emplace_back(key, *value.json());
  }
  return message;
}

// Renames a key in its place, since templates print the definition in its order.
Json with_parameters_for_arguments(Json definition) {
  Json::object_t members;
  for (auto& [key, value] : definition["function"].get_ref<Json::object_t&>()) {
    if (key != "parameters")
      members.emplace_back(key == "arguments" ? "parameters" : key, std::move(value));
  }
  definition["function"] = std::move(members);
  return definition;
}

Tool read_tool(const JsonField& field) {
  const JsonField name = function_name(field);
  const JsonField function = field["function"];
  // TGI's name for the schema.
  const bool has_arguments = function["arguments"] && !function["parameters"];
  return {
      .name = name.string(),
      .definition = has_arguments ? with_parameters_for_arguments(*field.json()) : *field.json(),
      .strict = function["strict"].boolean_or(false),
      .name_param = name.path(),
      .schema_param = function[has_arguments ? "arguments" : "parameters"].path()};
}

ToolChoice read_tool_choice(const JsonField& field, std::span<const Tool> tools) {
  if (!field) return {};
  if (!field.is_string()) {
    const JsonField name = function_name(field);
    return {.mode = ToolChoice::kRequired, .name = name.string(), .param = name.path()};
  }
  const std::string& mode = field.string();
  if (mode == "auto") return {};
  if (mode == "none") return {.mode = ToolChoice::kNone};
  if (mode == "required") return {.mode = ToolChoice::kRequired};
  // TGI takes a bare name.
  if (std::ranges::count(tools, mode, &Tool::name) == 0)
    field.refuse("must be auto, none, required, or name one of the 'tools'");
  return {.mode = ToolChoice::kRequired, .name = mode};
}

PromptEnd read_prompt_end(const JsonField& body) {
  const bool continues = body["continue_final_message"].boolean_or(false);
  const bool opens_turn = body["add_generation_prompt"].boolean_or(!continues);
  if (continues && opens_turn) {
    body["continue_final_message"].refuse("cannot be true together with 'add_generation_prompt'");
  }
  if (continues) return PromptEnd::kInFinalMessage;
  return opens_turn ? PromptEnd::kNewTurn : PromptEnd::kAfterFinalMessage;
}

}  // namespace

std::vector<Tool> read_tools(const JsonField& field) {
  std::vector<Tool> tools;
  for (const JsonField& tool : field.items(kMaxTools)) tools.push_back(read_tool(tool));
  return tools;
}

Conversation read_conversation(const JsonField& body) {
  Conversation conversation;
  for (const JsonField& message : body["messages"].items(kMaxItems))
    conversation.messages.push_back(read_message(message));
  conversation.tools = read_tools(body["tools"]);
  conversation.tool_choice = read_tool_choice(body["tool_choice"], conversation.tools);
  conversation.tool_choice.parallel = body["parallel_tool_calls"].boolean_or(true);
  if (const JsonField kwargs = body["chat_template_kwargs"]; !kwargs.members().empty())
    conversation.template_variables = *kwargs.json();
  if (const JsonField effort = body["reasoning_effort"])
    conversation.reasoning_effort = effort.string();
  conversation.end = read_prompt_end(body);
  conversation.adds_bos = body["add_special_tokens"].boolean_or(false);
  return conversation;
}

}  // namespace tandem::openai
