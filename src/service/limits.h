#pragma once

#include <optional>

#include "sampling/sampling_overrides.h"

namespace tandem {

// What flags can change about requests: their limits, under TGI's names, and their defaults.
struct ApiLimits {
  int max_concurrent_requests = 1024;  // running or waiting; each choice counts
  int max_best_of = 16;
  int max_stop_sequences = 64;
  int max_top_n_tokens = 20;
  int max_client_batch_size = 512;  // prompts in one request
  std::optional<int> max_input_tokens;
  std::optional<int> thinking_budget;  // for requests that set none
  SamplingOverrides sampling;
};

}  // namespace tandem
