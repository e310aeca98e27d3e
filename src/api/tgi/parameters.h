#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "api/json_reader.h"
#include "service/generation_plan.h"

namespace tandem::tgi {

// What differs between the routes that generate.
struct RouteOptions {
  bool streamed = false;
  bool compatible = false;  // `/`: the response is an array, and repeats the prompt by default
};

struct ResponseOptions {
  RouteOptions route;
  std::string text_prefix;  // for return_full_text
  std::size_t input_characters = 0;
  bool details = false;
  bool prefill = false;
  bool top_tokens = false;
};

struct Parameters {
  GenerationPlan plan;  // with a request for each of `best_of`
  ResponseOptions response;
};

// Reads {"inputs", "parameters"} by TGI's defaults, not the checkpoint's.
Parameters read_parameters(const JsonField& body, const ServedModel& model, RouteOptions route);

// How many of the first of `length` tokens the parameter `truncate` drops.
std::size_t truncated_count(const JsonField& parameters, std::size_t length,
                            const ServedModel& model);

}  // namespace tandem::tgi
