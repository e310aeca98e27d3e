#include "api/openai/chat.h"

#include "api/grammar_fields.h"
#include "api/openai/chat_prompt.h"
#include "api/openai/parameters.h"
#include "api/openai/reply.h"
#include "api/openai/tools.h"
#include "service/entropy.h"

namespace tandem::openai {
namespace {

// Nine letters and digits, which is the only form that Mistral's templates take back.
std::string make_call_id() {
  constexpr std::string_view kDigits =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::string id;
  for (std::uint64_t bits = system_entropy(); id.size() < 9; bits /= kDigits.size())
    id += kDigits[bits % kDigits.size()];
  return id;
}

void write_calls(JsonWriter& json, const std::vector<CallPart>& calls, bool streamed) {
  json.key("tool_calls").begin_array();
  for (const auto& [index, name, arguments] : calls) {
    json.begin_object();
    if (streamed) json.key("index").integer(index);
    if (!name.empty()) json.key("id").string(make_call_id()).key("type").string("function");
    json.key("function").begin_object();
    if (!name.empty()) json.key("name").string(name);
    json.key("arguments").string(arguments).end_object().end_object();
  }
  json.end_array();
}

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
    json.key("content");
    const bool has_more = !output.reasoning.empty() || !output.calls.empty();
    output.text.empty() && (streamed ? has_more : !output.calls.empty()) ? json.null()
                                                                         : json.string(output.text);
    if (!output.reasoning.empty()) json.key("reasoning_content").string(output.reasoning);
    if (!output.calls.empty()) write_calls(json, output.calls, streamed);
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
    refuse_unsupported(body["reasoning_effort"], "Use 'thinking_budget' or 'chat_template_kwargs'");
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

// The bytes of the message that the reply goes on with.
std::size_t continued_size(const JsonField& body) {
  if (!body["continue_final_message"].boolean_or(false)) return 0;
  const JsonField content = body["messages"].item(body["messages"].item_count() - 1)["content"];
  if (content.is_string()) return reply::without_leading_blanks(content.string()).size();
  std::size_t size = 0;
  for (const JsonField& part : content.items(content.item_count()))
    size += part[part["type"].string()].string().size() + 1;
  return size;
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

// Clients have several names for it.
std::optional<int> read_thinking_budget(const JsonField& body, const ApiLimits& limits) {
  for (const JsonField& field : {body["thinking_budget"], body["thinking_token_budget"],
                                 body["chat_template_kwargs"]["thinking_budget"]}) {
    if (!field) continue;
    const int tokens = field.saturated_integer_or(0, -1);
    return tokens < 0 ? std::nullopt : std::optional(tokens);
  }
  return limits.thinking_budget;
}

void expect_calls(const Tools& tools, CallFormat format, Parameters& parameters) {
  TextOptions& text = parameters.plan.text;
  const bool has_format = !parameters.request.rules.grammars.empty();
  text.reply.tools = std::make_shared<ToolSet>(*tools.offered());
  text.reply.format = format;
  text.reply.parallel_calls = tools.parallel();
  text.reply.calls_follow_prose = !has_format;
  text.detokenizer.keeps_reply_markers = true;
  if (!tools.must_call() && !has_format && !tools.has_strict()) return;
  if (tools.must_call()) parameters.request.rules.grammars.clear();
  add_grammar(tools.grammar(format, !tools.must_call() && !has_format), parameters.request, text);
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

  TextOptions& text = parameters.plan.text;
  text.detokenizer.starts_text &= !body["continue_final_message"].boolean_or(false);
  ChatPrompt prompt = read_chat_prompt(body, model);
  const ChatHabits& habits = model.chat_template().habits();
  Rules& rules = parameters.request.rules;
  const std::size_t continued = continued_size(body);
  rules.thinking = text.reply.thinking = thinking_after(prompt.text, continued, habits);
  rules.thinking_budget = read_thinking_budget(body, model.limits());
  text.detokenizer.keeps_reply_markers |= rules.thinking != Thinking::kNever;
  if (const Tools tools(body); tools.offered() != nullptr)
    expect_calls(tools, habits.call_format, parameters);
  if (!rules.grammars.empty() && continued > 0 && rules.thinking != Thinking::kOpen) {
    body["continue_final_message"].refuse(
        "cannot continue an answer under a grammar, which starts at its beginning");
  }
  parameters.add_prompt(std::move(prompt.tokens), "messages", model);
  auto format = std::make_unique<ChatFormat>(model.tokenizer(), parameters.reply);
  start_reply(call, std::move(parameters), std::move(format));
}

}  // namespace tandem::openai
