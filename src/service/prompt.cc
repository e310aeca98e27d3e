#include "service/prompt.h"

#include <algorithm>

#include "service/history.h"
#include "service/request_error.h"
#include "service/tools.h"

namespace tandem {
namespace {

// The nearest that the template takes, and the higher of two as near. Only "none" becomes "none".
std::string_view nearest_effort(std::string_view wanted, const ChatHabits& habits) {
  const auto rank_of = [](std::string_view effort) {
    return std::ranges::find(kReasoningEfforts, effort) - std::begin(kReasoningEfforts);
  };
  if (rank_of(wanted) == std::ssize(kReasoningEfforts)) return wanted;
  std::string_view nearest = wanted;
  auto least = std::ssize(kReasoningEfforts);
  for (const std::string_view effort : habits.efforts) {
    const auto distance = std::abs(rank_of(effort) - rank_of(wanted));
    if (distance > least || (effort == "none" && distance > 0)) continue;
    nearest = effort;
    least = distance;
  }
  return nearest;
}

// The effort also sets the switch that most templates have in its place, as in vLLM.
Json template_variables_of(const Conversation& conversation, const ChatHabits& habits) {
  Json variables = conversation.template_variables;
  if (conversation.reasoning_effort.empty()) return variables;
  variables.emplace("reasoning_effort", nearest_effort(conversation.reasoning_effort, habits));
  variables.emplace("enable_thinking", conversation.reasoning_effort != "none");
  return variables;
}

}  // namespace

void add_missing_bos(std::vector<TokenId>& tokens, const Tokenizer& tokenizer) {
  const std::vector<TokenId> added = tokenizer.encode("", true);
  if (added.empty() || added.front() != tokenizer.bos_id()) return;
  if (tokens.empty() || tokens.front() != added.front())
    tokens.insert(tokens.begin(), added.front());
}

ChatPrompt render_prompt(const ServedModel& model, const Conversation& conversation) {
  if (conversation.messages.empty())
    throw field_error(conversation.messages_param, "must be an array of at least one message");
  check_tools(conversation);
  const Json tools = conversation.offers_tools() ? listed_tool_definitions(conversation) : Json();
  try {
    const ChatTemplate& chat_template = model.chat_template();
    const Json variables = template_variables_of(conversation, chat_template.habits());
    ChatOptions options{.tools = &tools,
                        .kwargs = &variables,
                        .add_generation_prompt = conversation.end == PromptEnd::kNewTurn,
                        .continue_final_message = conversation.end == PromptEnd::kInFinalMessage,
                        .max_bytes = model.max_prompt_bytes()};
    const Json history = history_for_template(conversation, chat_template, options);
    ChatPrompt prompt = chat_template.render(history, options);
    if (conversation.adds_bos) add_missing_bos(prompt.tokens, model.tokenizer());
    return prompt;
  } catch (const Error& error) {
    throw RequestError(Refusal::kTemplate, error.what(), conversation.messages_param);
  }
}

void require_prompt_bytes(const ServedModel& model, std::size_t bytes, const std::string& param) {
  if (bytes <= model.max_prompt_bytes()) return;
  throw RequestError(Refusal::kContextLength,
                     fmt::format("'{}' has {} bytes, over the limit of {}. Shorten it", param,
                                 bytes, model.max_prompt_bytes()),
                     param);
}

std::vector<TokenId> encode_raw_prompt(const ServedModel& model, std::string_view text,
                                       bool add_special_tokens, const std::string& param) {
  require_prompt_bytes(model, text.size(), param);
  return model.tokenizer().encode(text, add_special_tokens);
}

}  // namespace tandem
