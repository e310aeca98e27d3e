#include "api/anthropic/conversation.h"

#include <map>

#include "api/chat_fields.h"
#include "api/reply_block.h"
#include "api/shared_fields.h"

namespace tandem::anthropic {
namespace {

// The tools that are not listed at the prompt's start, and that no result has shown yet.
using UnshownTools = std::map<std::string, const Tool*, std::less<>>;

[[noreturn]] void refuse_block(const JsonField& block) {
  block.refuse(fmt::format("has the type '{}', which is not supported here. Send text",
                           block["type"].string()));
}

std::vector<JsonField> blocks_of(const JsonField& content) {
  if (!content.is_array()) content.refuse("must be a string or an array of content blocks");
  return content.items(kMaxItems);
}

// Claude Code's differs between conversations, which would then share no cached prefix.
std::string_view without_billing_header(std::string_view text) {
  if (!text.starts_with("x-anthropic-billing-header:")) return text;
  const std::size_t end = text.find('\n');
  return end == text.npos ? "" : text.substr(end + 1);
}

std::string read_plain_text(const JsonField& content) {
  if (content.is_string()) return std::string(without_billing_header(content.string()));
  std::optional<std::string> text;
  for (const JsonField& block : blocks_of(content)) {
    if (block["type"].string() != "text") refuse_block(block);
    add_paragraph(text, without_billing_header(block["text"].string()));
  }
  return text.value_or("");
}

// Nothing for a block that is not text of some kind.
std::optional<std::string> text_of_block(const JsonField& block) {
  const std::string& type = block["type"].string();
  if (type == "text") return block["text"].string();
  if (type != "document" && type != "search_result") return std::nullopt;
  std::optional<std::string> text;
  for (const char* heading : {"title", "context"}) {
    if (block[heading]) add_paragraph(text, block[heading].string());
  }
  const JsonField source = block["source"];
  if (type == "search_result") {
    add_paragraph(text, source.string());
    add_paragraph(text, read_plain_text(block["content"]));
  } else if (source["type"].string() == "text") {
    add_paragraph(text, source["data"].string());
  } else if (source["type"].string() == "content") {
    add_paragraph(text, read_plain_text(source["content"]));
  } else {
    return std::nullopt;
  }
  return text;
}

// A deferred definition stands where it was found, so that the prompt before it stays cached.
std::string show_tool(const std::string& name, UnshownTools& unshown) {
  const auto found = unshown.extract(name);
  if (!found) return fmt::format("You can now call {}.", name);
  return "You can now call this function: " + found.mapped()->definition.at("function").dump();
}

Message read_tool_result(const JsonField& result, UnshownTools& unshown) {
  Message message{.role = Role::kTool, .text = "", .call_id = result["tool_use_id"].string()};
  if (result["is_error"].boolean_or(false)) message.text = "The call failed.";
  const JsonField content = result["content"];
  if (content.is_string()) add_paragraph(message.text, content.string());
  if (!content || content.is_string()) return message;
  for (const JsonField& block : blocks_of(content)) {
    add_paragraph(message.text, block["type"].string() == "tool_reference"
                                    ? show_tool(block["tool_name"].string(), unshown)
                                    : text_of_block(block).value_or(std::string(kUnreadablePart)));
  }
  return message;
}

void read_user_turn(const JsonField& content, UnshownTools& unshown,
                    std::vector<Message>& messages) {
  const auto add_text = [&](std::string_view text) {
    if (messages.empty() || messages.back().role != Role::kUser) messages.emplace_back();
    add_paragraph(messages.back().text, text);
  };
  if (content.is_string()) return add_text(content.string());
  for (const JsonField& block : blocks_of(content)) {
    if (block["type"].string() == "tool_result") {
      messages.push_back(read_tool_result(block, unshown));
    } else if (const auto text = text_of_block(block)) {
      add_text(*text);
    } else {
      refuse_block(block);
    }
  }
}

void read_assistant_turn(const JsonField& content, std::vector<Message>& messages) {
  if (content.is_string()) return add_to_turn(messages, {.text = content.string()});
  for (const JsonField& block : blocks_of(content)) {
    const std::string& type = block["type"].string();
    if (type == "text") {
      add_to_turn(messages, {.text = block["text"].string()});
    } else if (type == "thinking") {
      add_to_turn(messages, {ReplyBlock::kReasoning, block["thinking"].string()});
    } else if (type == "tool_use") {
      add_to_turn(messages, {ReplyBlock::kCall, as_text(block["input"], "{}"), block["id"].string(),
                             block["name"].string()});
    } else if (type != "redacted_thinking") {  // which only its maker can read
      refuse_block(block);
    }
  }
}

void read_messages(const JsonField& body, Conversation& conversation) {
  UnshownTools unshown;
  for (const Tool& tool : conversation.tools) {
    if (tool.deferred) unshown.emplace(tool.name, &tool);
  }
  std::vector<Message>& messages = conversation.messages;
  const auto add_instructions = [&](const JsonField& content) {
    if (std::string text = read_plain_text(content); !text.empty())
      messages.push_back({.role = Role::kSystem, .text = std::move(text)});
  };
  if (body["system"]) add_instructions(body["system"]);
  const JsonField turns = body["messages"];
  if (turns.item_count() == 0) turns.refuse("must be an array of at least one message");
  for (const JsonField& turn : turns.items(kMaxItems)) {
    const std::string& role = turn["role"].string();
    if (role == "user") {
      read_user_turn(turn["content"], unshown, messages);
    } else if (role == "assistant") {
      read_assistant_turn(turn["content"], messages);
    } else if (role == "system") {
      add_instructions(turn["content"]);
    } else {
      turn["role"].refuse(fmt::format("must be user, assistant or system, not '{}'", role));
    }
  }
}

void read_tools(const JsonField& body, Conversation& conversation) {
  for (const JsonField& field : body["tools"].items(kMaxTools)) {
    if (const JsonField type = field["type"]; type && type.string() != "custom")
      refuse_unsupported(type, "Only tools with an 'input_schema' of their own are");
    Tool& tool = conversation.tools.emplace_back(read_flat_tool(field, "input_schema"));
    tool.deferred = field["defer_loading"].boolean_or(false);
  }
  const JsonField field = body["tool_choice"];
  if (!field) return;
  ToolChoice& choice = conversation.tool_choice;
  const std::string& type = field["type"].string();
  if (type == "tool") choice.name = field["name"].string();
  if (type == "any" || type == "tool") {
    choice.mode = ToolChoice::kRequired;
  } else if (type == "none") {
    choice.mode = ToolChoice::kNone;
  } else if (type != "auto") {
    field["type"].refuse("must be auto, any, tool or none");
  }
  choice.parallel = !field["disable_parallel_tool_use"].boolean_or(false);
}

void read_thinking(const JsonField& body, Conversation& conversation) {
  const JsonField type = body["thinking"]["type"];
  if (!body["thinking"] || type.string() == "disabled") {
    conversation.reasoning_effort = "none";
    return;
  }
  if (type.string() != "enabled" && type.string() != "adaptive" && type.string() != "between_tools")
    type.refuse("must be enabled, adaptive, between_tools or disabled");
  ask_for_reasoning(conversation);
  if (const JsonField effort = body["output_config"]["effort"])
    conversation.reasoning_effort = effort.string();
}

}  // namespace

Conversation read_conversation(const JsonField& body) {
  Conversation conversation{.end_param = "messages"};
  read_tools(body, conversation);
  read_messages(body, conversation);
  read_thinking(body, conversation);
  if (conversation.messages.empty()) return conversation;
  // A last turn of the assistant's is a prefill, which the reply continues.
  if (Message& last = conversation.messages.back();
      last.role == Role::kAssistant && last.calls.empty()) {
    if (last.text) {
      conversation.end = PromptEnd::kInFinalMessage;
    } else {
      conversation.messages.pop_back();
    }
  }
  return conversation;
}

}  // namespace tandem::anthropic
