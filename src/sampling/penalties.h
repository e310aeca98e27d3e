#pragma once

#include <span>
#include <vector>

#include "base/token.h"
#include "sampling/options.h"

namespace tandem {

// One sequence's logit bias and penalties. Its state follows from the tokens alone.
class Penalties {
 public:
  Penalties(const SamplingOptions& options, std::span<const TokenId> prompt, int max_output);

  void add_output(TokenId token);
  bool active() const { return tracking_ || !options_.logit_bias.empty(); }
  void apply(std::span<float> logits) const;

 private:
  struct Seen {
    TokenId token;
    int in_prompt;
    int outputs;
  };

  SamplingOptions options_;
  bool tracking_;
  int length_;              // of the prompt and the output
  std::vector<Seen> seen_;  // sorted by token
};

}  // namespace tandem
