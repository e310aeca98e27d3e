#include "service/chat_plan.h"

#include <algorithm>

#include "base/field_error.h"
#include "service/prompt.h"
#include "service/tools.h"

namespace tandem {
namespace {

// The bytes of the message that the reply goes on with.
std::size_t continued_size(const Conversation& conversation) {
  const std::optional<std::string>& text = conversation.messages.back().text;
  if (conversation.end != PromptEnd::kInFinalMessage || !text) return 0;
  return reply::without_leading_blanks(*text).size();
}

Thinking thinking_after(std::string_view prompt, std::size_t continued, const ChatHabits& habits) {
  const ReasoningTags& tags = habits.reasoning->tags;
  if (continued > 0) {
    // Either the message or the template just before it may have opened the reasoning.
    const std::size_t near = 2 * tags.open.size();
    const std::string_view end =
        prompt.substr(prompt.size() - std::min(prompt.size(), continued + near));
    const bool open = end.find(tags.open) <= 2 * near && end.find(tags.close) == end.npos;
    return open ? Thinking::kOpen : Thinking::kNever;
  }
  prompt = reply::without_trailing_blanks(prompt);
  if (!habits.thinks || prompt.ends_with(tags.close)) return Thinking::kNever;
  return prompt.ends_with(tags.open) ? Thinking::kOpen : Thinking::kMayOpen;
}

void expect_reasoning(const Conversation& conversation, std::string_view prompt,
                      const ChatHabits& habits, GenerationOptions& options) {
  Rules& rules = options.request.rules;
  rules.reasoning_tags = habits.reasoning->tags;
  if (const std::optional<Channels>& channels = habits.call_format->channels) {
    // The reply either starts with a header, or goes on with the answer's body.
    const bool in_answer = conversation.end == PromptEnd::kInFinalMessage;
    rules.thinking = in_answer ? Thinking::kNever : Thinking::kMayOpen;
    if (!prompt.ends_with(channels->start)) rules.reasoning_tags.lead = channels->start;
    options.grammar.channels = &*channels;
  } else {
    rules.thinking = thinking_after(prompt, continued_size(conversation), habits);
  }
  options.text.reply.thinking = rules.thinking;
  options.text.reply.reasoning = habits.reasoning;
}

std::optional<int> thinking_budget_of(const GenerationOptions& options, const ApiLimits& limits) {
  if (!options.thinking_budget) return limits.thinking_budget;
  return *options.thinking_budget < 0 ? std::nullopt : options.thinking_budget;
}

void expect_calls(const Conversation& conversation, const CallFormat& format,
                  GenerationOptions& options) {
  const bool must_call = conversation.tool_choice.mode == ToolChoice::kRequired;
  const bool has_answer_format = options.grammar.answer.has_value();
  ReplyForm& form = options.text.reply;
  form.tools = std::make_shared<ToolSet>(tool_definitions(conversation));
  form.parallel_calls = allows_parallel_calls(conversation.tool_choice);

  // Only a request that was promised something pays for a grammar.
  const bool allows_prose = !must_call && !has_answer_format;
  if (allows_prose && std::ranges::none_of(conversation.tools, &Tool::strict)) return;
  form.recovers_calls = false;
  if (must_call) options.grammar.answer.reset();
  options.grammar.calls = allowed_calls(conversation, format, allows_prose);
}

}  // namespace

GenerationPlan plan_chat(const ServedModel& model, const Conversation& conversation,
                         GenerationOptions options) {
  ChatPrompt prompt = render_prompt(model, conversation);
  const ChatHabits& habits = model.chat_template().habits();
  const CallFormat& format = *habits.call_format;
  const bool continues = conversation.end == PromptEnd::kInFinalMessage;

  Rules& rules = options.request.rules;
  TextOptions& text = options.text;
  expect_reasoning(conversation, prompt.text, habits, options);
  rules.thinking_budget = thinking_budget_of(options, model.limits());
  // Some templates have no switch, and some models think in spite of it.
  if (conversation.declines_reasoning()) rules.thinking_budget = 0;
  text.detokenizer.starts_text &= !continues;
  if (rules.thinking != Thinking::kNever || conversation.offers_tools() || format.channels ||
      habits.reasoning->reopens) {
    text.detokenizer.markers = habits.markers;
  }
  text.reply.format = &format;
  text.reply.calls_follow_prose = !options.grammar.answer;
  if (conversation.offers_tools()) expect_calls(conversation, format, options);

  const bool has_begun = continued_size(conversation) > 0 || (continues && format.channels);
  if (!options.grammar.empty() && has_begun && rules.thinking != Thinking::kOpen) {
    throw field_error(conversation.end_param,
                      "cannot continue an answer under a grammar, which starts at its beginning");
  }
  GenerationPlan plan(model, std::move(options));
  plan.add_prompt(std::move(prompt.tokens), conversation.messages_param);
  return plan;
}

}  // namespace tandem
