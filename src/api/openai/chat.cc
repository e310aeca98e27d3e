#include "api/openai/chat.h"

#include "api/logprobs_json.h"
#include "api/openai/conversation.h"
#include "api/openai/parameters.h"
#include "api/openai/response.h"
#include "service/chat_plan.h"

namespace tandem::openai {
namespace {

void write_calls(JsonWriter& json, const std::vector<ReplyCall>& calls, bool streamed) {
  json.key("tool_calls").begin_array();
  for (const ReplyCall& call : calls) {
    json.begin_object();
    if (streamed) json.key("index").integer(call.index);
    if (!call.name.empty()) json.key("id").string(call.id).key("type").string("function");
    json.key("function").begin_object();
    if (!call.name.empty()) json.key("name").string(call.name);
    json.key("arguments").string(call.arguments).end_object().end_object();
  }
  json.end_array();
}

class ChatFormat final : public ChoiceFormat {
 public:
  ChatFormat(const Tokenizer& tokenizer, ResponseOptions options)
      : tokenizer_(tokenizer), options_(std::move(options)) {}

  std::string_view id_prefix() const override { return "chatcmpl"; }
  bool has_opening_chunk() const override { return true; }

  std::string_view object_name(bool streamed) const override {
    return streamed ? "chat.completion.chunk" : "chat.completion";
  }

  void write(JsonWriter& json, const ChoicePart& part, bool streamed) const override {
    const Reply& reply = part.reply;
    json.key(streamed ? "delta" : "message").begin_object();
    if (part.is_first) json.key("role").string("assistant");
    json.key("content");
    const bool has_more = !reply.reasoning.empty() || !reply.calls.empty();
    reply.text.empty() && (streamed ? has_more : !reply.calls.empty()) ? json.null()
                                                                       : json.string(reply.text);
    if (!reply.reasoning.empty()) json.key("reasoning_content").string(reply.reasoning);
    if (!reply.calls.empty()) write_calls(json, reply.calls, streamed);
    if (!streamed) json.key("refusal").null();
    json.end_object().key("logprobs");
    if (options_.logprobs) {
      write_token_logprobs(json.begin_object().key("content"), reply.tokens, tokenizer_,
                           options_.tokens_as_ids);
      json.key("refusal").null().end_object();
    } else {
      json.null();
    }
  }

 private:
  const Tokenizer& tokenizer_;
  ResponseOptions options_;
};

void refuse_what_is_missing(const JsonField& body) {
  refuse_if_active(body,
                   {"audio", "chat_template", "documents", "echo", "moderation", "tool_prompt"});
  if (body["functions"].is_active()) refuse_unsupported(body["functions"], "Use 'tools'");
  refuse_if_present(body, {"web_search_options"});
  if (const JsonField verbosity = body["verbosity"]; verbosity && verbosity.string() != "medium") {
    refuse_unsupported(verbosity);
  }
  if (const JsonField call = body["function_call"];
      call && !(call.is_string() && (call.string() == "none" || call.string() == "auto"))) {
    refuse_unsupported(call);
  }
  for (const JsonField& modality : body["modalities"].items(8)) {
    if (modality.string() != "text") refuse_unsupported(body["modalities"], "Only 'text' is");
  }
}

// Clients have several names for it.
std::optional<int> read_thinking_budget(const JsonField& body) {
  for (const JsonField& field : {body["thinking_budget"], body["thinking_token_budget"],
                                 body["chat_template_kwargs"]["thinking_budget"]}) {
    if (field) return field.saturated_integer_or(0, -1);
  }
  return std::nullopt;
}

}  // namespace

void start_chat(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  const EngineLimits& limits = model.engine().limits();
  Parameters parameters = read_parameters(body, model);
  refuse_what_is_missing(body);

  int& max_tokens = parameters.generation.request.max_tokens;
  max_tokens = read_max_tokens(body, max_tokens, 1);

  const int top_logprobs = body["top_logprobs"].integer_or(0, 0, model.limits().max_top_n_tokens);
  if (body["logprobs"].boolean_or(false)) {
    parameters.ask_for_logprobs(top_logprobs, limits);
  } else if (top_logprobs > 0) {
    body["top_logprobs"].refuse("needs 'logprobs' to be true");
  }

  const Conversation conversation = read_conversation(body);
  parameters.generation.thinking_budget = read_thinking_budget(body);
  respond(call, plan_chat(model, conversation, std::move(parameters.generation)),
          parameters.response,
          std::make_unique<ChatFormat>(model.tokenizer(), parameters.response));
}

}  // namespace tandem::openai
