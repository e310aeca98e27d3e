#include "api/editors/tokenize.h"

#include "api/json_writer.h"
#include "api/openai/conversation.h"
#include "api/shared_fields.h"
#include "api/tgi/tokenize.h"
#include "service/prompt.h"
#include "text/utf8.h"

namespace tandem::editors {
namespace {

// Bytes that are no text are given as numbers.
void write_piece(JsonWriter& json, std::string_view bytes) {
  if (is_valid_utf8(bytes)) {
    json.string(bytes);
    return;
  }
  json.begin_array();
  for (const unsigned char byte : bytes) json.integer(byte);
  json.end_array();
}

void tokenize_as_llama_cpp(const JsonField& body, const PromptCall& call) {
  const Tokenizer& tokenizer = call.model.tokenizer();
  const JsonField content = body["content"];
  const bool adds_special = body["add_special"].boolean_or(false);
  std::vector<TokenId> tokens;
  if (body["parse_special"].boolean_or(true)) {
    tokens = encode_raw_prompt(call.model, content.string(), adds_special, content.path());
  } else {
    require_prompt_bytes(call.model, content.string().size(), content.path());
    tokens = tokenizer.encode_filtered(
        content.string(),
        [](const AddedToken& token, std::size_t, std::size_t) { return !token.special; });
    if (adds_special) add_missing_bos(tokens, tokenizer);
  }
  tgi::require_few_tokens(content, tokens.size());
  const bool with_pieces = body["with_pieces"].boolean_or(false);
  JsonWriter json;
  json.begin_object().key("tokens").begin_array();
  for (const TokenId token : tokens) {
    if (with_pieces) {
      write_piece(json.begin_object().key("id").integer(token).key("piece"),
                  tokenizer.token_bytes(token));
      json.end_object();
    } else {
      json.integer(token);
    }
  }
  call.answer(json.end_array().end_object().text(), std::ssize(tokens));
}

void tokenize_as_vllm(const JsonField& body, const PromptCall& call) {
  const ServedModel& model = call.model;
  const JsonField source = body[body["messages"] ? "messages" : "prompt"];
  const std::vector<TokenId> tokens =
      body["messages"] ? render_prompt(model, openai::read_conversation(body)).tokens
                       : encode_raw_prompt(model, source.string(),
                                           body["add_special_tokens"].boolean_or(true), "prompt");
  tgi::require_few_tokens(source, tokens.size());
  const int adapter = read_any_model_name(body["model"], model).adapter;
  JsonWriter json;
  json.begin_object().key("count").integer(std::ssize(tokens));
  json.key("max_model_len").integer(model.engine().limits().context(adapter));
  json.key("tokens").begin_array();
  for (const TokenId token : tokens) json.integer(token);
  json.end_array().key("token_strs");
  if (body["return_token_strs"].boolean_or(false)) {
    json.begin_array();
    for (const TokenId token : tokens) json.string(model.tokenizer().token_bytes(token));
    json.end_array();
  } else {
    json.null();
  }
  call.answer(json.end_object().text(), std::ssize(tokens));
}

}  // namespace

void tokenize(const JsonField& body, const PromptCall& call) {
  if (body["inputs"]) return tgi::tokenize(body, call);
  if (body["content"]) return tokenize_as_llama_cpp(body, call);
  if (body["prompt"] || body["messages"]) return tokenize_as_vllm(body, call);
  body.refuse("must have 'inputs', 'content', 'prompt' or 'messages'");
}

void detokenize(const JsonField& body, const PromptCall& call) {
  const Tokenizer& tokenizer = call.model.tokenizer();
  const JsonField field = body["tokens"];
  if (!field.is_array()) field.refuse("must be an array of token ids");
  const std::vector<TokenId> tokens = field.tokens(tokenizer.vocab_size());
  std::size_t bytes = 0;
  for (const TokenId token : tokens) bytes += tokenizer.token_bytes(token).size();
  require_prompt_bytes(call.model, bytes, field.path());
  const auto text = [&](bool starts_text) {
    return tandem::detokenize(tokenizer, tokens,
                              {.skip_special_tokens = false, .starts_text = starts_text});
  };
  // llama.cpp keeps the space that SentencePiece puts before a text.
  JsonWriter json;
  json.begin_object().key("prompt").string(text(true)).key("content").string(text(false));
  call.answer(json.end_object().text(), std::ssize(tokens));
}

}  // namespace tandem::editors
