#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/job.h"
#include "api/json_reader.h"
#include "api/request_error.h"
#include "api/shared_fields.h"

namespace tandem::openai {

inline constexpr int kMaxChoices = 512;

struct ReplyOptions {
  std::string model;
  bool include_usage = false;
  bool logprobs = false;
  bool tokens_as_ids = false;
  bool marks_drafts = false;
};

// What the chat and the completions route read alike.
struct Parameters {
  Request request;  // without a prompt
  int n = 1;
  JobPlan plan;  // without requests
  ReplyOptions reply;

  // Asks for each output token's logprob, and for this many of the likeliest.
  void ask_for_logprobs(int top, const EngineLimits& limits);
  // Adds `n` requests for one prompt to the plan. `param` is the field that the prompt came from.
  void add_prompt(std::vector<TokenId> prompt, const std::string& param, const ServedModel& model);
};

Parameters read_parameters(const JsonField& body, const ServedModel& model);

RequestError unknown_model(std::string_view name, const ServedModel& model);

}  // namespace tandem::openai
