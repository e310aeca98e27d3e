#pragma once

// A chat request, in no wire format's terms. A `param` names the field that a value came from, so
// that an error can point to it.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace tandem {

enum class Role { kSystem, kDeveloper, kUser, kAssistant, kTool, kFunction };

// As chat templates know them.
inline constexpr std::string_view kRoleNames[] = {"system",    "developer", "user",
                                                  "assistant", "tool",      "function"};

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object, unless the model slipped or was cut short
};

struct Message {
  Role role = Role::kUser;
  std::optional<std::string> text;  // templates can tell none from an empty one
  std::optional<std::string> reasoning;
  std::vector<ToolCall> calls;
  std::string call_id;  // of the call that a tool's result answers
  // Further members for the template, such as `name`.
  Json::object_t template_fields;
};

struct Tool {
  std::string name;
  // As templates take it: {"type": "function", "function": {"name", "description", "parameters"}}.
  // Many print it whole, so it keeps the client's order of keys.
  Json definition;
  bool strict = false;    // calls must fit the schema
  bool deferred = false;  // it can be called, but is not listed: a message shows it when it is due
  std::string name_param;
  std::string schema_param;
};

struct ToolChoice {
  enum Mode { kAuto, kNone, kRequired };

  Mode mode = kAuto;
  std::optional<std::string> name;  // with kRequired: this tool, once
  bool parallel = true;
  std::string param = "tool_choice";
};

// Where the prompt ends.
enum class PromptEnd {
  kNewTurn,           // in a turn that is opened for the assistant
  kInFinalMessage,    // so that the reply continues it
  kAfterFinalMessage  // with nothing opened
};

struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  PromptEnd end = PromptEnd::kNewTurn;
  Json template_variables;  // an object, such as {"enable_thinking": false}, or null
  // A word for the template, such as "low". "none" turns reasoning off, and empty says nothing.
  std::string reasoning_effort;
  bool adds_bos = false;  // if the template leaves out the one that raw prompts get
  std::string messages_param = "messages";
  std::string end_param = "continue_final_message";

  bool offers_tools() const { return !tools.empty() && tool_choice.mode != ToolChoice::kNone; }
  // The template's own switch has the last word.
  bool declines_reasoning() const {
    return reasoning_effort == "none" && !template_variables.contains("enable_thinking");
  }
};

}  // namespace tandem
