#pragma once

#include <optional>

namespace tandem {

// The limits on requests that flags can change, under TGI's names.
struct ApiLimits {
  int max_concurrent_requests = 1024;  // running or waiting; each choice counts
  int max_best_of = 16;
  int max_stop_sequences = 64;
  int max_top_n_tokens = 20;
  int max_client_batch_size = 512;  // prompts in one request
  std::optional<int> max_input_tokens;
  std::optional<int> thinking_budget;  // for requests that set none
};

}  // namespace tandem
