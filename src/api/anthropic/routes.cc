#include "api/anthropic/routes.h"

#include "api/anthropic/conversation.h"
#include "api/anthropic/errors.h"
#include "api/anthropic/response.h"
#include "api/grammar_fields.h"
#include "api/shared_fields.h"
#include "service/chat_plan.h"
#include "service/prompt.h"

namespace tandem::anthropic {
namespace {

void start_message(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  refuse_if_active(body, {"container", "mcp_servers"});
  NamedModel named = read_any_model_name(body["model"], model);
  GenerationOptions options{.request = read_sampled_request(body, model, named.adapter)};
  options.request.max_tokens =
      body["max_tokens"].saturated_integer_or(options.request.max_tokens, 0);
  options.text.stop = read_stop_strings(body["stop_sequences"], model.limits());
  options.streamed = body["stream"].boolean_or(false);
  const JsonField format = body["output_config"]["format"];
  options.grammar.answer = read_flat_format(format ? format : body["output_format"]);
  if (const JsonField budget = body["thinking"]["budget_tokens"])
    options.thinking_budget = budget.saturated_integer_or(0, 0);
  respond(call, plan_chat(model, read_conversation(body), std::move(options)),
          std::move(named.name));
}

void count_tokens(const JsonField& body, const PromptCall& call) {
  const auto count = std::ssize(render_prompt(call.model, read_conversation(body)).tokens);
  call.answer(fmt::format(R"({{"input_tokens":{}}})", count), count);
}

}  // namespace

void add_routes(Router& router, const PromptGate& gate) {
  // Claude Code names Anthropic's models for its side tasks, whichever it was given.
  gate.add(router, PromptRoute{.path = "/v1/messages",
                               .start = start_message,
                               .error_response = error_response,
                               .takes_any_model = true});
  gate.add(router, PromptRoute{.path = "/v1/messages/count_tokens",
                               .start = count_tokens,
                               .error_response = error_response,
                               .generates = false,
                               .takes_any_model = true});
}

}  // namespace tandem::anthropic
