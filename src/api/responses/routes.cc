#include "api/responses/routes.h"

#include "api/chat_fields.h"
#include "api/grammar_fields.h"
#include "api/openai/errors.h"
#include "api/responses/input.h"
#include "api/responses/response.h"
#include "api/shared_fields.h"
#include "service/chat_plan.h"

namespace tandem::responses {
namespace {

void refuse_what_is_missing(const JsonField& body) {
  refuse_if_active(body, {"background", "conversation", "moderation", "prompt"});
  constexpr std::string_view kForLogprobs = "Use /v1/chat/completions for logprobs";
  if (body["top_logprobs"].is_active()) refuse_unsupported(body["top_logprobs"], kForLogprobs);
  for (const JsonField& item : body["include"].items(kMaxItems)) {
    if (item.string() == "message.output_text.logprobs") refuse_unsupported(item, kForLogprobs);
  }
  if (as_text(body["truncation"], "disabled") != "disabled")
    refuse_unsupported(body["truncation"], "Prompts are never cut");
}

JsonWriter echo_of(const JsonField& body, std::string_view model, const SamplingOptions& sampling) {
  constexpr std::pair<std::string_view, std::string_view> kDefaults[] = {
      {"instructions", "null"},
      {"max_output_tokens", "null"},
      {"metadata", "{}"},
      {"parallel_tool_calls", "true"},
      {"previous_response_id", "null"},
      {"reasoning", "null"},
      {"store", "true"},
      {"text", R"({"format":{"type":"text"}})"},
      {"tool_choice", R"("auto")"},
      {"tools", "[]"},
      {"truncation", R"("disabled")"}};
  JsonWriter json;
  json.begin_object().key("model").string(model);
  json.key("temperature").number(sampling.temperature).key("top_p").number(sampling.top_p);
  for (const auto& [key, absent] : kDefaults)
    json.key(key).json(body[key] ? body[key].json()->dump() : absent);
  return json;
}

// Unlike the history, they hold for this response only.
void put_instructions_first(const std::string& instructions, std::vector<Message>& messages) {
  Message first{.role = Role::kSystem, .text = instructions};
  if (!messages.empty() && messages.front().role == Role::kSystem) {
    add_paragraph(first.text, messages.front().text.value_or(""));
    messages.front() = std::move(first);
  } else {
    messages.insert(messages.begin(), std::move(first));
  }
}

void start_response(const JsonField& body, const PromptCall& call,
                    const std::shared_ptr<ResponseStore>& store) {
  const ServedModel& model = call.model;
  const NamedModel named = read_model_name(body["model"], model);
  refuse_what_is_missing(body);
  const bool streamed = body["stream"].boolean_or(false);
  GenerationOptions options{.request = read_sampled_request(body, model, named.adapter),
                            .streamed = streamed};
  options.request.max_tokens =
      body["max_output_tokens"].saturated_integer_or(options.request.max_tokens, 1);
  options.grammar.answer = read_flat_format(body["text"]["format"]);

  Conversation conversation{.messages = read_history(body, *store, call.cache_salt),
                            .reasoning_effort = as_text(body["reasoning"]["effort"]),
                            .messages_param = "input"};
  ResponseSetting setting{.echo = echo_of(body, named.name, options.request.sampling),
                          .tools = read_tools(body, conversation)};
  // A silent stream sends it again and again.
  if (setting.echo.text().size() > model.max_prompt_bytes()) {
    body.refuse(fmt::format("has over {} bytes of tools, instructions and metadata",
                            model.max_prompt_bytes()));
  }
  if (body["store"].boolean_or(true)) {
    setting.store = store;
    setting.history = std::vector(conversation.messages);
  }
  if (const JsonField instructions = body["instructions"]; instructions.is_active())
    put_instructions_first(instructions.string(), conversation.messages);

  std::optional<GenerationPlan> plan;
  try {
    plan.emplace(plan_chat(model, conversation, std::move(options)));
  } catch (const RequestError& error) {
    if (!streamed || error.refusal() != Refusal::kContextLength) throw;
    // Codex knows a full context only by this event.
    return stream_failure(call, std::move(setting), "context_length_exceeded", error.what());
  }
  respond(call, std::move(*plan), std::move(setting));
}

}  // namespace

void add_routes(Router& router, const PromptGate& gate) {
  const auto start = [store = std::make_shared<ResponseStore>()](const JsonField& body,
                                                                 const PromptCall& call) {
    start_response(body, call, store);
  };
  gate.add(router, PromptRoute{"/v1/responses", start, openai::error_response});
}

}  // namespace tandem::responses
