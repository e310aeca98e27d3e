#include "api/tgi/tokenize.h"

#include "api/json_writer.h"
#include "api/openai/conversation.h"
#include "api/tgi/parameters.h"
#include "service/prompt.h"

namespace tandem::tgi {
namespace {

void write_tokens(JsonWriter& json, const Tokenizer& tokenizer, const JsonField& source,
                  std::string_view text, std::span<const TokenId> tokens, std::size_t first) {
  require_few_tokens(source, tokens.size());
  const std::vector<TextSpan> spans = tokenizer.locate(text, tokens);
  json.begin_array();
  for (std::size_t i = first; i < tokens.size(); ++i) {
    const auto [begin, end] = spans[i];
    json.begin_object().key("id").integer(tokens[i]);
    json.key("text").string(text.substr(begin, end - begin));
    json.key("start").integer(begin).key("stop").integer(end).end_object();
  }
  json.end_array();
}

}  // namespace

void require_few_tokens(const JsonField& source, std::size_t count) {
  constexpr std::size_t kMaxTokens = 1 << 20;
  if (count > kMaxTokens)
    source.refuse(fmt::format("gives {} tokens, over the limit of {}", count, kMaxTokens));
}

void tokenize(const JsonField& body, const PromptCall& call) {
  const Tokenizer& tokenizer = call.model.tokenizer();
  const JsonField inputs = body["inputs"];
  const std::vector<TokenId> tokens =
      encode_raw_prompt(call.model, inputs.string(), true, inputs.path());
  JsonWriter json;
  write_tokens(json, tokenizer, inputs, inputs.string(), tokens,
               truncated_count(body["parameters"], tokens.size(), call.model));
  call.answer(std::move(json).text(), std::ssize(tokens));
}

void tokenize_chat(const JsonField& body, const PromptCall& call) {
  const ChatPrompt prompt = render_prompt(call.model, openai::read_conversation(body));
  JsonWriter json;
  json.begin_object().key("tokenize_response");
  write_tokens(json, call.model.tokenizer(), body["messages"], prompt.text, prompt.tokens, 0);
  json.key("templated_text").string(prompt.text).end_object();
  call.answer(std::move(json).text(), std::ssize(prompt.tokens));
}

}  // namespace tandem::tgi
