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
  if (continued > 0) {
    // Either the message or the template just before it may have opened the reasoning.
    constexpr std::size_t kNear = 2 * kThinkOpen.size();
    const std::string_view end =
        prompt.substr(prompt.size() - std::min(prompt.size(), continued + kNear));
    const bool open = end.find(kThinkOpen) <= 2 * kNear && end.find(kThinkClose) == end.npos;
    return open ? Thinking::kOpen : Thinking::kNever;
  }
  prompt = reply::without_trailing_blanks(prompt);
  if (!habits.thinks || prompt.ends_with(kThinkClose)) return Thinking::kNever;
  return prompt.ends_with(kThinkOpen) ? Thinking::kOpen : Thinking::kMayOpen;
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
  form.format = &format;
  form.parallel_calls = allows_parallel_calls(conversation.tool_choice);
  form.calls_follow_prose = !has_answer_format;
  options.text.detokenizer.keeps_reply_markers = true;
  options.text.detokenizer.further_markers = format.tokens;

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
  const std::size_t continued = continued_size(conversation);

  Rules& rules = options.request.rules;
  TextOptions& text = options.text;
  rules.thinking = text.reply.thinking = thinking_after(prompt.text, continued, habits);
  rules.thinking_budget = thinking_budget_of(options, model.limits());
  // Some templates have no switch, and some models think in spite of it.
  if (conversation.declines_reasoning()) rules.thinking_budget = 0;
  text.detokenizer.starts_text &= conversation.end != PromptEnd::kInFinalMessage;
  text.detokenizer.keeps_reply_markers |= rules.thinking != Thinking::kNever;
  if (conversation.offers_tools()) expect_calls(conversation, *habits.call_format, options);

  if (!options.grammar.empty() && continued > 0 && rules.thinking != Thinking::kOpen) {
    throw field_error(conversation.end_param,
                      "cannot continue an answer under a grammar, which starts at its beginning");
  }
  GenerationPlan plan(model, std::move(options));
  plan.add_prompt(std::move(prompt.tokens), conversation.messages_param);
  return plan;
}

}  // namespace tandem
