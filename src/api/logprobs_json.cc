#include "api/logprobs_json.h"

namespace tandem {

void write_token_logprobs(JsonWriter& json, std::span<const ReplyToken> tokens,
                          const Tokenizer& tokenizer, bool tokens_as_ids) {
  const auto begin_token = [&](TokenId token, float logprob) {
    const std::string_view bytes = tokenizer.token_bytes(token);
    json.begin_object().key("token").string(tokens_as_ids ? token_id_name(token) : bytes);
    json.key("logprob").number(finite_logprob(logprob));
    json.key("bytes").begin_array();
    for (const unsigned char byte : bytes) json.integer(byte);
    json.end_array();
  };
  json.begin_array();
  for (const ReplyToken& placed : tokens) {
    begin_token(placed.scored.token, placed.scored.logprob);
    json.key("top_logprobs").begin_array();
    for (const TokenLogprob& top : placed.scored.top) {
      begin_token(top.token, top.logprob);
      json.end_object();
    }
    json.end_array().end_object();
  }
  json.end_array();
}

}  // namespace tandem
