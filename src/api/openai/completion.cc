#include "api/openai/completion.h"

#include <fmt/core.h>

#include <algorithm>

#include "api/logprobs_json.h"
#include "api/openai/parameters.h"
#include "api/openai/response.h"
#include "service/infill.h"
#include "service/prompt.h"
#include "text/utf8.h"

namespace tandem::openai {
namespace {

constexpr int kDefaultMaxTokens = 16;

// A prompt as `echo` repeats it.
struct Echo {
  std::string text;
  std::size_t characters = 0;
  std::vector<TokenId> tokens;
  std::vector<std::size_t> offsets;  // in characters
};

// The first `unprinted` tokens take no room in the text.
Echo echo_tokens(const Tokenizer& tokenizer, const std::vector<TokenId>& tokens,
                 bool skip_special_tokens, std::size_t unprinted) {
  Echo echo{.tokens = tokens};
  Detokenizer detokenizer(tokenizer, {.skip_special_tokens = skip_special_tokens});
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    echo.offsets.push_back(echo.characters);
    std::string piece = i < unprinted ? "" : detokenizer.push(tokens[i]);
    if (i + 1 == tokens.size()) piece += detokenizer.finish();
    echo.text += piece;
    echo.characters += count_characters(piece);
  }
  return echo;
}

// Repeats `text` itself, not its tokens: the tokenizer may have normalized it, or added BOS.
Echo echo_text(const Tokenizer& tokenizer, const std::vector<TokenId>& tokens,
               const std::string& text, bool add_special_tokens) {
  const std::vector<TokenId> added = tokenizer.encode("", add_special_tokens);
  Echo echo = echo_tokens(tokenizer, tokens, false,
                          std::ranges::mismatch(added, tokens).in1 - added.begin());
  echo.text = text;
  echo.characters = count_characters(text);
  for (std::size_t& offset : echo.offsets) offset = std::min(offset, echo.characters);
  return echo;
}

class CompletionFormat final : public ChoiceFormat {
 public:
  // `echoes` has an entry for each prompt, or none.
  CompletionFormat(const Tokenizer& tokenizer, const Parameters& parameters,
                   std::vector<Echo> echoes)
      : tokenizer_(tokenizer),
        options_(parameters.response),
        n_(parameters.generation.choices),
        echoes_(std::move(echoes)) {}

  std::string_view id_prefix() const override { return "cmpl"; }
  bool has_opening_chunk() const override { return false; }
  std::string_view object_name(bool /*streamed*/) const override { return "text_completion"; }

  void write(JsonWriter& json, const ChoicePart& part, bool /*streamed*/) const override {
    const Echo* echo = echoes_.empty() ? nullptr : &echoes_[part.index / n_];
    const std::string& text = part.reply.text;
    json.key("text").string(echo != nullptr && part.is_first ? echo->text + text : text);
    json.key("logprobs");
    if (options_.logprobs) {
      write_logprobs(json, list_entries(part, echo));
    } else {
      json.null();
    }
  }

 private:
  struct Entry {
    TokenId token;
    std::size_t offset;
    const ScoredToken* score;  // null for a prompt's first token, which nothing predicts
  };

  static std::vector<Entry> list_entries(const ChoicePart& part, const Echo* echo) {
    std::vector<Entry> entries;
    if (echo != nullptr && part.is_first) {
      for (std::size_t i = 0; i < echo->tokens.size(); ++i) {
        const ScoredToken* score = i == 0 ? nullptr : &part.reply.prompt_scores.at(i - 1);
        entries.push_back({echo->tokens[i], echo->offsets[i], score});
      }
    }
    const std::size_t start = echo == nullptr ? 0 : echo->characters;
    for (const ReplyToken& placed : part.reply.tokens) {
      entries.push_back({placed.scored.token, start + placed.offset, &placed.scored});
    }
    return entries;
  }

  void write_logprobs(JsonWriter& json, const std::vector<Entry>& entries) const {
    json.begin_object().key("tokens").begin_array();
    for (const Entry& entry : entries) json.string(spell(entry.token));
    json.end_array().key("token_logprobs").begin_array();
    for (const Entry& entry : entries) {
      entry.score == nullptr ? json.null() : json.number(finite_logprob(entry.score->logprob));
    }
    json.end_array().key("top_logprobs").begin_array();
    for (const Entry& entry : entries) {
      entry.score == nullptr ? json.null() : write_top(json, *entry.score);
    }
    json.end_array().key("text_offset").begin_array();
    for (const Entry& entry : entries) json.integer(static_cast<std::int64_t>(entry.offset));
    json.end_array().end_object();
  }

  // The likeliest tokens, and the actual one. Of two that are spelled alike, the likelier stays.
  JsonWriter& write_top(JsonWriter& json, const ScoredToken& score) const {
    std::vector<std::string> keys;
    const auto add = [&](TokenId token, float logprob) {
      std::string key = spell(token);
      if (std::ranges::find(keys, key) != keys.end()) return;
      json.key(key).number(finite_logprob(logprob));
      keys.push_back(std::move(key));
    };
    json.begin_object();
    for (const TokenLogprob& top : score.top) add(top.token, top.logprob);
    add(score.token, score.logprob);
    return json.end_object();
  }

  // This format has no `bytes`, so a part of a character is written out, as OpenAI does.
  std::string spell(TokenId token) const {
    if (options_.tokens_as_ids) return token_id_name(token);
    const std::string_view bytes = tokenizer_.token_bytes(token);
    if (is_valid_utf8(bytes)) return std::string(bytes);
    std::string spelling = "bytes:";
    for (const unsigned char byte : bytes) spelling += fmt::format("\\x{:02x}", byte);
    return spelling;
  }

  const Tokenizer& tokenizer_;
  ResponseOptions options_;
  int n_;
  std::vector<Echo> echoes_;
};

// Each is a string or an array of token ids.
std::vector<JsonField> list_prompts(const JsonField& field, int n, const ApiLimits& limits) {
  if (field.is_string()) return {field};
  if (!field.is_array() || field.item_count() == 0) {
    field.refuse("must be a string, an array of token ids, or an array of either");
  }
  if (field.item(0).is_number()) return {field};
  if (field.item_count() * n > kMaxChoices) {
    field.refuse(fmt::format("has {} prompts with {} choices each, over the limit of {} choices",
                             field.item_count(), n, kMaxChoices));
  }
  return field.items(limits.max_client_batch_size);
}

// For a request with a `suffix`.
std::optional<Infill> read_infill(const JsonField& body, const Tokenizer& tokenizer) {
  const JsonField suffix = body["suffix"];
  if (!suffix.is_active()) return std::nullopt;
  if (body["echo"].is_active()) suffix.refuse("cannot be combined with 'echo'");
  return require_infill(suffix, tokenizer);
}

}  // namespace

void start_completion(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  const EngineLimits& limits = model.engine().limits();
  const Tokenizer& tokenizer = model.tokenizer();
  Parameters parameters = read_parameters(body, model);
  const std::optional<Infill> infill = read_infill(body, tokenizer);
  const bool echo = body["echo"].boolean_or(false);
  const bool add_special_tokens = body["add_special_tokens"].boolean_or(true);
  DetokenizerOptions& detokenizer = parameters.generation.text.detokenizer;
  detokenizer.starts_text = false;

  Request& request = parameters.generation.request;
  request.max_tokens = read_max_tokens(body, kDefaultMaxTokens, 0);
  if (infill && !body["ignore_eos"].is_active()) infill->add_stop_tokens(request.stop_tokens);
  if (const JsonField logprobs = body["logprobs"]) {
    parameters.ask_for_logprobs(logprobs.integer_or(0, 0, model.limits().max_top_n_tokens), limits);
    if (echo) request.prompt_logprobs = request.logprobs;
  }

  GenerationPlan plan(model, parameters.generation);
  std::vector<Echo> echoes;
  for (const JsonField& prompt :
       list_prompts(body["prompt"], parameters.generation.choices, model.limits())) {
    if (!prompt.is_string() && !prompt.is_array()) {
      prompt.refuse("must be a string or an array of token ids");
    }
    const auto encode = [&](std::string_view text) {
      return encode_raw_prompt(model, text, add_special_tokens, prompt.path());
    };
    std::vector<TokenId> tokens;
    if (infill) {
      tokens = encode(infill->prompt(prompt.string(), body["suffix"].string()));
    } else {
      tokens = prompt.is_string() ? encode(prompt.string()) : prompt.tokens(limits.vocab_size);
    }
    plan.add_prompt(tokens, prompt.path());
    if (!echo) continue;
    echoes.push_back(prompt.is_string()
                         ? echo_text(tokenizer, tokens, prompt.string(), add_special_tokens)
                         : echo_tokens(tokenizer, tokens, detokenizer.skip_special_tokens, 0));
  }
  auto format = std::make_unique<CompletionFormat>(tokenizer, parameters, std::move(echoes));
  respond(call, std::move(plan), parameters.response, std::move(format));
}

}  // namespace tandem::openai
