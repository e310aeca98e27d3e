#include "api/embeddings/inputs.h"

#include <limits>

namespace tandem::embeddings {

Truncation read_truncation(const JsonField& body, bool usually_allowed) {
  Truncation truncation{body["truncate"].boolean_or(usually_allowed)};
  if (const JsonField direction = body["truncation_direction"]) {
    const std::string& name = direction.string();
    truncation.left = name == "left" || name == "Left";
    if (!*truncation.left && name != "right" && name != "Right")
      direction.refuse("must be left or right");
  }
  if (const JsonField limit = body["truncate_prompt_tokens"]) {
    const int tokens = limit.integer_or(-1, -1, std::numeric_limits<int>::max());
    if (tokens == 0) limit.refuse("must be positive, or -1 for the model's limit");
    truncation.allowed = true;
    if (tokens > 0) truncation.limit = tokens;
  }
  return truncation;
}

const std::string& read_prompt(const JsonField& body, const ServedEncoder& model) {
  const JsonField name = body["prompt_name"];
  return model.prompt(name ? std::optional(name.string()) : std::nullopt, name.path());
}

std::vector<EncoderInput> read_inputs(const JsonField& inputs, const std::string& prompt,
                                      const Truncation& truncation, const ServedEncoder& model) {
  const auto read = [&](const JsonField& input) {
    return input.is_array()
               ? model.read_tokens(input.tokens(model.spec().vocab_size), truncation, input.path())
               : model.read_text(prompt, input.string(), truncation, input.path());
  };
  if (!inputs.is_array() || (inputs.item_count() > 0 && inputs.item(0).is_number()))
    return {read(inputs)};
  std::vector<EncoderInput> all;
  for (const JsonField& input : inputs.items(kMostInputs)) all.push_back(read(input));
  return all;
}

void run_inputs(const EncoderCall& call, std::vector<EncoderInput> inputs, WriteReply write) {
  TokenUsage usage;
  for (const EncoderInput& input : inputs) usage.prompt += std::ssize(input.tokens);
  const auto answer = [call, usage, write = std::move(write)](EncoderResult result) {
    call.prepare([call, usage, write, result = std::move(result)]() mutable {
      if (!result.failure.empty()) throw RequestError(Refusal::kUnavailable, result.failure);
      JsonWriter json;
      write(json, result.values, usage.prompt);
      call.record->end(Outcome::kSuccess, &usage);
      call.exchange->respond({.body = std::move(json).text()});
    });
  };
  if (inputs.empty()) return answer({});
  call.model.engine().submit(
      {std::move(inputs), [exchange = call.exchange] { return exchange->abandoned(); }, answer});
}

void write_token_usage(JsonWriter& json, std::int64_t tokens) {
  json.key("usage").begin_object().key("prompt_tokens").integer(tokens);
  json.key("total_tokens").integer(tokens).end_object();
}

}  // namespace tandem::embeddings
