#include "api/openai/chat.h"

#include "api/openai/chat_prompt.h"
#include "api/openai/parameters.h"
#include "api/openai/reply.h"

namespace tandem::openai {
namespace {

class ChatFormat final : public ChoiceFormat {
 public:
  ChatFormat(const Tokenizer& tokenizer, ReplyOptions options)
      : tokenizer_(tokenizer), options_(std::move(options)) {}

  std::string_view id_prefix() const override { return "chatcmpl"; }
  bool has_opening_chunk() const override { return true; }

  std::string_view object_name(bool streamed) const override {
    return streamed ? "chat.completion.chunk" : "chat.completion";
  }

  void write(JsonWriter& json, const ChoicePart& part, bool streamed) const override {
    const TextDelta& output = part.delta.output;
    json.key(streamed ? "delta" : "message").begin_object();
    if (part.is_first) json.key("role").string("assistant");
    json.key("content").string(output.text);
    if (!streamed) json.key("refusal").null();
    json.end_object().key("logprobs");
    if (options_.logprobs) {
      write_logprobs(json, output.tokens);
    } else {
      json.null();
    }
  }

 private:
  void write_logprobs(JsonWriter& json, const std::vector<PlacedToken>& tokens) const {
    json.begin_object().key("content").begin_array();
    for (const PlacedToken& placed : tokens) {
      const ScoredToken& scored = placed.scored;
      write_token(json.begin_object(), scored.token, scored.logprob);
      json.key("top_logprobs").begin_array();
      for (const TokenLogprob& top : scored.top) {
        write_token(json.begin_object(), top.token, top.logprob);
        json.end_object();
      }
      json.end_array().end_object();
    }
    json.end_array().key("refusal").null().end_object();
  }

  void write_token(JsonWriter& json, TokenId token, float logprob) const {
    const std::string_view bytes = tokenizer_.token_bytes(token);
    json.key("token").string(options_.tokens_as_ids ? token_id_name(token) : bytes);
    json.key("logprob").number(finite_logprob(logprob));
    json.key("bytes").begin_array();
    for (const unsigned char byte : bytes) json.integer(byte);
    json.end_array();
  }

  const Tokenizer& tokenizer_;
  ReplyOptions options_;
};

void refuse_what_is_missing(const JsonField& body) {
  refuse_if_active(
      body, {"audio", "chat_template", "documents", "echo", "moderation", "store", "tool_prompt"});
  if (body["functions"].is_active()) refuse_unsupported(body["functions"], "Use 'tools'");
  if (body["reasoning_effort"]) {
    refuse_unsupported(body["reasoning_effort"], "Use 'chat_template_kwargs'");
  }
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

}  // namespace

void start_chat(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  const EngineLimits& limits = model.engine().limits();
  Parameters parameters = read_parameters(body, model);
  refuse_what_is_missing(body);

  int& max_tokens = parameters.request.max_tokens;
  max_tokens = body["max_tokens"].saturated_integer_or(max_tokens, 1);
  max_tokens = body["max_completion_tokens"].saturated_integer_or(max_tokens, 1);

  const int top_logprobs = body["top_logprobs"].integer_or(0, 0, model.limits().max_top_n_tokens);
  if (body["logprobs"].boolean_or(false)) {
    parameters.ask_for_logprobs(top_logprobs, limits);
  } else if (top_logprobs > 0) {
    body["top_logprobs"].refuse("needs 'logprobs' to be true");
  }

  parameters.plan.text.detokenizer.starts_text = !body["continue_final_message"].boolean_or(false);
  parameters.add_prompt(read_chat_prompt(body, model).tokens, "messages", model);
  auto format = std::make_unique<ChatFormat>(model.tokenizer(), parameters.reply);
  start_reply(call, std::move(parameters), std::move(format));
}

}  // namespace tandem::openai
