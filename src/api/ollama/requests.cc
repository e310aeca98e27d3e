#include "api/ollama/requests.h"

#include "api/chat_fields.h"
#include "api/grammar_fields.h"
#include "api/ollama/response.h"
#include "api/openai/conversation.h"
#include "api/shared_fields.h"
#include "service/chat_plan.h"
#include "service/infill.h"
#include "service/prompt.h"

namespace tandem::ollama {
namespace {

NamedModel read_required_model(const JsonField& body, const ServedModel& model) {
  if (!body["model"]) body["model"].refuse("is required. /api/tags lists the models");
  return read_model_name(body["model"], model);
}

GenerationOptions read_options(const JsonField& body, const ServedModel& model, int adapter) {
  const JsonField given = body["options"];
  refuse_if_active(given, {"mirostat"});
  GenerationOptions options{.request = read_sampled_request(given, model, adapter)};
  Request& request = options.request;
  if (const int cap = given["num_predict"].saturated_integer_or(0, -2); cap > 0)
    request.max_tokens = cap;
  if (body["logprobs"].boolean_or(false)) {
    request.logprobs =
        std::min(body["top_logprobs"].integer_or(0, 0, model.limits().max_top_n_tokens),
                 model.engine().limits().vocab_size);
  }
  options.text.stop = read_stop_strings(given["stop"], model.limits());
  options.streamed = body["stream"].boolean_or(true);
  options.grammar.answer = read_json_or_schema(body["format"]);
  return options;
}

void read_think(const JsonField& think, Conversation& conversation) {
  if (think.is_string()) {
    conversation.reasoning_effort = think.string();
  } else if (think.boolean_or(false)) {
    ask_for_reasoning(conversation);
  } else if (think) {
    conversation.reasoning_effort = "none";
  }
}

void refuse_images(const JsonField& field) {
  if (field["images"].is_active()) refuse_unsupported(field["images"], "Send text");
}

Message read_message(const JsonField& field) {
  refuse_images(field);
  const JsonField content = field["content"];
  Message message{.role = read_role(field["role"]),
                  .text = content ? content.string() : "",
                  .call_id = as_text(field["tool_call_id"])};
  if (field["thinking"].is_active()) message.reasoning = field["thinking"].string();
  if (field["tool_name"].is_active())
    message.template_fields.emplace_back("name", field["tool_name"].string());
  for (const JsonField& call : field["tool_calls"].items(kMaxItems)) {
    const JsonField function = call["function"];
    message.calls.push_back(
        {as_text(call["id"]), function["name"].string(), as_text(function["arguments"], "{}")});
  }
  return message;
}

GenerationPlan plan_raw(const JsonField& body, const ServedModel& model,
                        GenerationOptions options) {
  const JsonField prompt = body["prompt"];
  const JsonField suffix = body["suffix"];
  const std::string text = prompt ? prompt.string() : "";
  options.text.detokenizer.starts_text = false;
  std::vector<TokenId> tokens;
  if (suffix.is_active()) {
    const Infill infill = require_infill(suffix, model.tokenizer());
    infill.add_stop_tokens(options.request.stop_tokens);
    tokens = encode_infill(model, infill, {text, suffix.string()}, 0, prompt.path()).tokens;
  } else {
    tokens = encode_raw_prompt(model, text, true, prompt.path());
  }
  GenerationPlan plan(model, std::move(options));
  plan.add_prompt(std::move(tokens), prompt.path());
  return plan;
}

}  // namespace

void start_chat(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  const NamedModel named = read_required_model(body, model);
  const ReplyShape shape{named.name};
  Conversation conversation{.tools = openai::read_tools(body["tools"]), .end_param = "messages"};
  for (const JsonField& message : body["messages"].items(kMaxItems))
    conversation.messages.push_back(read_message(message));
  if (conversation.messages.empty()) return respond_loaded(call, shape);
  if (const Message& last = conversation.messages.back();
      last.role == Role::kAssistant && last.calls.empty()) {
    conversation.end = PromptEnd::kInFinalMessage;
  }
  read_think(body["think"], conversation);
  respond(call, plan_chat(model, conversation, read_options(body, model, named.adapter)), shape);
}

void start_generate(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  const NamedModel named = read_required_model(body, model);
  const ReplyShape shape{named.name, false};
  refuse_images(body);
  if (body["context"].is_active()) refuse_unsupported(body["context"], "Use /api/chat");
  if (body["template"].is_active()) refuse_unsupported(body["template"], "Use 'raw'");
  if (!body["prompt"].is_active() && !body["suffix"].is_active())
    return respond_loaded(call, shape);
  GenerationOptions options = read_options(body, model, named.adapter);
  if (body["raw"].boolean_or(false) || body["suffix"].is_active() || !model.can_chat())
    return respond(call, plan_raw(body, model, std::move(options)), shape);

  Conversation conversation{.messages_param = "prompt"};
  if (body["system"].is_active())
    conversation.messages.push_back({.role = Role::kSystem, .text = body["system"].string()});
  conversation.messages.push_back({.text = body["prompt"].string()});
  read_think(body["think"], conversation);
  respond(call, plan_chat(model, conversation, std::move(options)), shape);
}

}  // namespace tandem::ollama
