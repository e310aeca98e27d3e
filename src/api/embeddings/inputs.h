#pragma once

// What the routes share: reading inputs, and running them.

#include <functional>
#include <span>
#include <vector>

#include "api/json_writer.h"
#include "api/prompt_call.h"
#include "base/json_field.h"
#include "service/served_encoder.h"

namespace tandem::embeddings {

// In one request, as OpenAI has it.
constexpr std::size_t kMostInputs = 2048;

// From `truncate`, TEI's `truncation_direction` and vLLM's `truncate_prompt_tokens`.
Truncation read_truncation(const JsonField& body, bool usually_allowed);
const std::string& read_prompt(const JsonField& body, const ServedEncoder& model);
// A text, a list of ids, or a list of either.
std::vector<EncoderInput> read_inputs(const JsonField& inputs, const std::string& prompt,
                                      const Truncation& truncation, const ServedEncoder& model);

// Gets each input's outputs in turn, and how many tokens they all had. It runs on a worker.
using WriteReply =
    std::function<void(JsonWriter& json, std::span<float> values, std::int64_t tokens)>;

// Runs the inputs for as long as the client stays, and then answers.
void run_inputs(const EncoderCall& call, std::vector<EncoderInput> inputs, WriteReply write);
void write_token_usage(JsonWriter& json, std::int64_t tokens);

}  // namespace tandem::embeddings
