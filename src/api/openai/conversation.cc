#include "api/openai/conversation.h"

#include <algorithm>

#include "api/shared_fields.h"

namespace tandem::openai {
namespace {

constexpr std::size_t kMaxItems = 1 << 16;  // of messages, or of one's parts or calls
constexpr std::size_t kMaxTools = 1 << 12;

std::string join_text_parts(const JsonField& content) {
  std::string text;
  const char* separator = "";
  for (const JsonField& part : content.items(kMaxItems)) {
    const std::string& type = part["type"].string();
    if (type != "text" && type != "refusal") {
      part.refuse(fmt::format("has the type '{}', but only text parts are supported", type));
    }
    text.append(std::exchange(separator, "\n")).append(part[type].string());
  }
  return text;
}

// For a field that is meant to be a string, but that some clients send as an object or a number.
std::string as_text(const JsonField& field, std::string_view absent = "") {
  if (!field) return std::string(absent);
  return field.is_string() ? field.string() : field.json()->dump();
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

Role read_role(const JsonField& field) {
  const auto* const found = std::ranges::find(kRoleNames, field.string());
  if (found != std::end(kRoleNames)) return static_cast<Role>(found - std::begin(kRoleNames));
  field.refuse(
      fmt::format("must be system, developer, user, assistant or tool, not '{}'", field.string()));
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
  refuse_if_active(field, {"audio", "function_call"});
  for (const JsonField& call : field["tool_calls"].items(kMaxItems)) {
    const std::string name = function_name(call).string();
    message.calls.push_back(
        {as_text(call["id"]), name, as_text(call["function"]["arguments"], "{}")});
  }
  if (const JsonField content = field["content"]; content.is_string() || content.is_array()) {
    message.text = content.is_string() ? content.string() : join_text_parts(content);
  } else if (content || message.role != Role::kAssistant) {
    content.refuse("must be a string or an array of text parts");
  }
  for (const auto& [key, value] : field.members()) {
    if (value && key != "role" && key != "content" && key != "tool_calls")
      message.template_fields.emplace_back(key, *value.json());
  }
  return message;
}

Tool read_tool(const JsonField& field) {
  const JsonField name = function_name(field);
  return {.name = name.string(),
          .definition = *field.json(),
          .strict = field["function"]["strict"].boolean_or(false),
          .name_param = name.path(),
          .schema_param = field["function"]["parameters"].path()};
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

Conversation read_conversation(const JsonField& body) {
  Conversation conversation;
  for (const JsonField& message : body["messages"].items(kMaxItems))
    conversation.messages.push_back(read_message(message));
  for (const JsonField& tool : body["tools"].items(kMaxTools))
    conversation.tools.push_back(read_tool(tool));
  conversation.tool_choice = read_tool_choice(body["tool_choice"], conversation.tools);
  conversation.tool_choice.parallel = body["parallel_tool_calls"].boolean_or(true);
  if (const JsonField kwargs = body["chat_template_kwargs"]; !kwargs.members().empty())
    conversation.template_variables = *kwargs.json();
  conversation.end = read_prompt_end(body);
  conversation.adds_bos = body["add_special_tokens"].boolean_or(false);
  return conversation;
}

}  // namespace tandem::openai
