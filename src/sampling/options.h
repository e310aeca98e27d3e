#pragma once

#include <vector>

#include "base/token.h"

namespace tandem {

struct LogitBias {
  TokenId token = 0;
  float bias = 0;
};

// Applied in this order: bias, repetition, frequency and presence, temperature, top-k, top-p,
// min-p, typical-p.
struct SamplingOptions {
  std::vector<LogitBias> logit_bias;
  float repetition_penalty = 1;  // over the prompt and the output
  float frequency_penalty = 0;   // over the output
  float presence_penalty = 0;    // over the output
  // TGI's frequency penalty: this, times a token's share of the prompt and the output.
  float share_penalty = 0;
  float temperature = 1;  // 0 picks the likeliest token
  int top_k = 0;          // 0 is off
  float top_p = 1;
  float min_p = 0;
  float typical_p = 1;

  bool greedy() const { return temperature == 0 || top_k == 1; }
};

}  // namespace tandem
