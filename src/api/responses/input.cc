#include "api/responses/input.h"

#include "api/chat_fields.h"
#include "api/responses/tools.h"
#include "service/request_error.h"

namespace tandem::responses {
namespace {

constexpr std::string_view kNotStored =
    "is not stored here. The server keeps only recent responses, and only until it stops. Send "
    "the whole history as 'input'";

std::string read_text_parts(const JsonField& content, bool is_result = false) {
  if (content.is_string()) return content.string();
  if (!content.is_array()) content.refuse("must be a string or an array of text parts");
  std::optional<std::string> text;
  for (const JsonField& part : content.items(kMaxItems)) {
    const std::string& type = part["type"].string();
    if (type == "text" || type.ends_with("_text")) {
      add_paragraph(text, part["text"].string());
    } else if (type == "refusal") {
      add_paragraph(text, part["refusal"].string());
    } else if (is_result) {
      add_paragraph(text, kUnreadablePart);
    } else {
      part.refuse(fmt::format("has the type '{}', but only text parts are supported", type));
    }
  }
  return text.value_or("");
}

void add_message_item(const JsonField& item, std::vector<Message>& messages) {
  Role role = read_role(item["role"]);
  if (role == Role::kTool || role == Role::kFunction)
    item["role"].refuse("must be system, developer, user or assistant");
  std::string text = read_text_parts(item["content"]);
  if (role == Role::kAssistant) return add_to_turn(messages, {.text = std::move(text)});
  // In this API the two rank alike, and many templates show only the first.
  if (role == Role::kDeveloper) role = Role::kSystem;
  if (role != Role::kSystem || messages.empty() || messages.back().role != role)
    messages.push_back({.role = role});
  add_paragraph(messages.back().text, text);
}

void add_item(const std::string& type, const JsonField& item, std::vector<Message>& messages) {
  if (type == "message") {
    add_message_item(item, messages);
  } else if (type == "reasoning") {
    const JsonField parts = item[item["content"].is_active() ? "content" : "summary"];
    if (parts.is_active()) add_to_turn(messages, {ReplyBlock::kReasoning, read_text_parts(parts)});
  } else if (type == "function_call" || type == "custom_tool_call") {
    add_to_turn(messages, {ReplyBlock::kCall,
                           type == "function_call" ? as_text(item["arguments"], "{}")
                                                   : arguments_of_input(item["input"].string()),
                           item["call_id"].string(), flat_name(item)});
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = Role::kTool,
                        .text = read_text_parts(item["output"], true),
                        .call_id = as_text(item["call_id"])});
  } else {
    item.refuse(fmt::format("has the type '{}', which is not supported", type));
  }
}

ReplyBlock find_stored_item(const JsonField& id, ResponseStore& store, const Sha256& owner) {
  if (const auto place = parse_item_id(id.string())) {
    const auto response = store.find({owner, place->first});
    if (response && place->second < response->output.size()) return response->output[place->second];
  }
  id.refuse(kNotStored);
}

}  // namespace

std::vector<Message> read_history(const JsonField& body, ResponseStore& store,
                                  const Sha256& owner) {
  std::vector<Message> messages;
  if (const JsonField id = body["previous_response_id"]) {
    const auto previous = store.find({owner, id.string()});
    if (!previous) throw RequestError(Refusal::kUnknownResponse, id.error(kNotStored));
    messages = std::vector(previous->history);
    for (const ReplyBlock& block : previous->output) add_to_turn(messages, block);
  }
  const JsonField input = body["input"];
  if (input.is_string()) {
    messages.push_back({.text = input.string()});
    return messages;
  }
  if (input ? !input.is_array() : messages.empty())
    input.refuse("must be a string or an array of items");
  // References are short, and what they stand for need not be.
  std::size_t referred_bytes = 0;
  for (const JsonField& item : input.items(kMaxItems)) {
    const bool is_bare_id = item["id"] && !item["role"];
    const std::string type = as_text(item["type"], is_bare_id ? "item_reference" : "message");
    if (type != "item_reference") {
      add_item(type, item, messages);
      continue;
    }
    const ReplyBlock block = find_stored_item(item["id"], store, owner);
    constexpr std::size_t kMostReferredBytes = 16 << 20;
    referred_bytes += block.text.size();
    if (referred_bytes > kMostReferredBytes)
      input.refuse(fmt::format("refers to over {} MiB of items", kMostReferredBytes >> 20));
    add_to_turn(messages, block);
  }
  return messages;
}

}  // namespace tandem::responses
