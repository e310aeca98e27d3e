#include "api/openai/chat_prompt.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "api/openai/tool_prompt.h"
#include "api/openai/tools.h"
#include "api/request_error.h"
#include "api/shared_fields.h"

namespace tandem::openai {
namespace {

constexpr std::size_t kMaxItems = 1 << 16;  // of messages, or of one's parts or calls
constexpr std::array<std::string_view, 6> kRoles = {"system",    "developer", "user",
                                                    "assistant", "tool",      "function"};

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

// Gives the message as templates expect it: with its content as one string, and without the nulls
// and empty lists that they would take for tool calls.
Json read_message(const JsonField& message) {
  const std::string& role = message["role"].string();
  if (std::ranges::find(kRoles, role) == kRoles.end()) {
    message["role"].refuse(
        fmt::format("must be system, developer, user, assistant or tool, not '{}'", role));
  }
  refuse_if_active(message, {"audio", "function_call"});
  const std::vector<JsonField> calls = message["tool_calls"].items(kMaxItems);
  std::ranges::for_each(calls, check_function);
  const JsonField content = message["content"];
  if (!content.is_string() && !content.is_array() && (content || role != "assistant")) {
    content.refuse("must be a string or an array of text parts");
  }

  const auto members = message.members();
  Json::object_t result;
  result.reserve(members.size());
  for (const auto& [key, value] : members) {
    if (!value || (key == "tool_calls" && calls.empty())) continue;
    const bool has_parts = key == "content" && value.is_array();
    result.emplace_back(key, has_parts ? Json(join_text_parts(value)) : *value.json());
  }
  return result;
}

Json read_messages(const JsonField& field) {
  if (field.item_count() == 0) field.refuse("must be an array of at least one message");
  Json::array_t messages;
  for (const JsonField& message : field.items(kMaxItems)) messages.push_back(read_message(message));
  return messages;
}

bool has_calls(const Json& messages) {
  return std::ranges::any_of(messages,
                             [](const Json& message) { return message.contains("tool_calls"); });
}

ChatOptions read_chat_options(const JsonField& body) {
  ChatOptions options{.tools = Tools(body).offered()};
  if (const JsonField kwargs = body["chat_template_kwargs"]; !kwargs.members().empty()) {
    options.kwargs = kwargs.json();
  }
  options.continue_final_message = body["continue_final_message"].boolean_or(false);
  options.add_generation_prompt =
      body["add_generation_prompt"].boolean_or(!options.continue_final_message);
  if (options.add_generation_prompt && options.continue_final_message) {
    body["continue_final_message"].refuse("cannot be true together with 'add_generation_prompt'");
  }
  return options;
}

// Adds the BOS that the tokenizer puts before raw prompts, unless the template has written it.
void add_missing_bos(std::vector<TokenId>& tokens, const Tokenizer& tokenizer) {
  const std::vector<TokenId> added = tokenizer.encode("", true);
  if (added.empty() || added.front() != tokenizer.bos_id()) return;
  if (tokens.empty() || tokens.front() != added.front())
    tokens.insert(tokens.begin(), added.front());
}

}  // namespace

ChatPrompt read_chat_prompt(const JsonField& body, const ServedModel& model) {
  Json messages = read_messages(body["messages"]);
  ChatOptions options = read_chat_options(body);
  options.max_bytes = model.max_prompt_bytes();
  const bool add_special_tokens = body["add_special_tokens"].boolean_or(false);
  try {
    const ChatHabits& habits = model.chat_template().habits();
    if (!habits.writes_calls && has_calls(messages)) spell_out_calls(habits.call_format, messages);
    if (habits.call_format == CallFormat::kLlama) separate_calls(messages);
    if (!habits.lists_tools && options.tools != nullptr)
      describe_tools(*options.tools, habits.call_format, messages);
    ChatPrompt prompt = model.chat_template().render(messages, options);
    if (add_special_tokens) add_missing_bos(prompt.tokens, model.tokenizer());
    return prompt;
  } catch (const Error& error) {
    throw TemplateError(error.what());
  }
}

}  // namespace tandem::openai
