#include "api/openai/parameters.h"

#include <algorithm>
#include <limits>

#include "api/grammar_fields.h"
#include "service/request_error.h"

namespace tandem::openai {
namespace {

constexpr int kMaxN = 128;
constexpr std::size_t kMaxStopTokens = 1024;

NamedModel read_model(const JsonField& body, const ServedModel& model) {
  NamedModel named = read_model_name(body["model"], model);
  const JsonField id = body["adapter_id"];
  const int adapter = read_adapter_id(id, model).value_or(named.adapter);
  if (adapter == named.adapter) return named;
  if (named.adapter != 0) id.refuse("must not differ from the adapter that 'model' names");
  return {id.string(), adapter};
}

void read_stop_tokens(const JsonField& body, int vocab_size, std::vector<TokenId>& stop_tokens) {
  if (body["ignore_eos"].boolean_or(false)) stop_tokens.clear();
  for (const JsonField& id : body["stop_token_ids"].items(kMaxStopTokens)) {
    stop_tokens.push_back(static_cast<TokenId>(id.integer(0, vocab_size - 1)));
  }
}

// Its tokens are only ever guesses, so it cannot change the reply.
std::vector<TokenId> read_prediction(const JsonField& field, const ServedModel& model) {
  constexpr std::size_t kMaxParts = 1 << 16;
  if (!field) return {};
  if (const JsonField type = field["type"]; type && type.string() != "content")
    type.refuse("must be 'content'");
  const JsonField content = field["content"];
  if (!content.is_string() && !content.is_array())
    content.refuse("must be a string or an array of text parts");
  std::string text = content.is_string() ? content.string() : "";
  if (content.is_array()) {
    for (const JsonField& part : content.items(kMaxParts)) text += part["text"].string();
  }
  std::vector<TokenId> tokens = model.tokenizer().encode(text, false);
  const EngineLimits& limits = model.engine().limits();
  std::erase_if(tokens, [&](TokenId token) { return token >= limits.vocab_size; });
  tokens.resize(std::min<std::size_t>(tokens.size(), limits.longest_context()));
  return tokens;
}

TextOptions read_text_options(const JsonField& body, const ApiLimits& limits) {
  TextOptions text{.stop = read_stop_strings(body["stop"], limits)};
  text.include_stop = body["include_stop_str_in_output"].boolean_or(false);
  text.detokenizer.skip_special_tokens = body["skip_special_tokens"].boolean_or(true);
  return text;
}

// Fields that would change the reply, in OpenAI's, vLLM's or TGI's hands, are never just ignored.
void refuse_what_is_missing(const JsonField& body, int n) {
  refuse_if_active(body, {"bad_words", "logits_processors", "prompt_embeds", "return_token_ids",
                          "truncate_prompt_tokens", "use_beam_search", "watermark"});
  refuse_if_present(body, {"allowed_token_ids", "prompt_logprobs"});
  if (body["best_of"].integer_or(1, 1, kMaxN) > n) {
    refuse_unsupported(body["best_of"], "Use 'n', and choose by logprobs");
  }
}

}  // namespace

void Parameters::ask_for_logprobs(int top, const EngineLimits& limits) {
  generation.request.logprobs = std::min(top, limits.vocab_size);
  response.logprobs = true;
}

Parameters read_parameters(const JsonField& body, const ServedModel& model) {
  const int vocab_size = model.engine().limits().vocab_size;
  Parameters parameters;
  const auto [name, adapter] = read_model(body, model);
  parameters.response = {
      .model = name,
      .include_usage = body["stream_options"]["include_usage"].boolean_or(false),
      .tokens_as_ids = body["return_tokens_as_token_ids"].boolean_or(false),
      .marks_drafts = body["stream_options"]["include_drafted"].boolean_or(false)};
  GenerationOptions& generation = parameters.generation;
  generation.choices = body["n"].integer_or(1, 1, kMaxN);
  refuse_what_is_missing(body, generation.choices);
  generation.text = read_text_options(body, model.limits());
  generation.streamed = body["stream"].boolean_or(false);

  Request& request = generation.request = model.default_request();
  request.adapter = adapter;
  read_sampling(body, vocab_size, request.sampling);
  read_stop_tokens(body, vocab_size, request.stop_tokens);
  request.min_tokens = generation.text.min_tokens = body["min_tokens"].saturated_integer_or(0, 0);
  request.prediction = read_prediction(body["prediction"], model);
  generation.grammar.answer = read_any_format(body);
  if (const JsonField seed = body["seed"]) request.seed = seed.bits();
  return parameters;
}

int read_max_tokens(const JsonField& body, int absent, int least) {
  constexpr int kNoCap = std::numeric_limits<int>::max();
  // In llama.cpp, -2 runs to the context's end and 0 only reads the prompt.
  int cap = body["n_predict"].saturated_integer_or(absent, -2);
  for (const JsonField& field : {body["max_tokens"], body["max_completion_tokens"]}) {
    cap = field.saturated_integer_or(cap, -1);
    if (field && cap >= 0 && cap < least)
      field.refuse(fmt::format("must be at least {}, or -1 for no cap", least));
  }
  return cap < 0 ? kNoCap : cap;
}

}  // namespace tandem::openai
