#pragma once

#include <string>
#include <string_view>

#include "api/json_reader.h"
#include "api/shared_fields.h"
#include "service/generation_plan.h"
#include "service/request_error.h"

namespace tandem::openai {

inline constexpr int kMaxChoices = 512;

struct ResponseOptions {
  std::string model;
  bool include_usage = false;
  bool logprobs = false;
  bool tokens_as_ids = false;
  bool marks_drafts = false;
};

// What the chat and the completions route read alike.
struct Parameters {
  GenerationOptions generation;
  ResponseOptions response;

  // Asks for each output token's logprob, and for this many of the likeliest.
  void ask_for_logprobs(int top, const EngineLimits& limits);
};

Parameters read_parameters(const JsonField& body, const ServedModel& model);

// The cap on output tokens, under any of its names. -1 gives the largest int.
int read_max_tokens(const JsonField& body, int absent, int least);

}  // namespace tandem::openai
