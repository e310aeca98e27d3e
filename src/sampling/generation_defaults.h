#pragma once

#include <optional>
#include <vector>

#include "base/token.h"
#include "checkpoint/checkpoint.h"
#include "sampling/options.h"

namespace tandem {

// What a checkpoint recommends for the settings that a request leaves out.
struct GenerationDefaults {
  SamplingOptions sampling;
  std::vector<TokenId> stop_tokens;
};

// Sampling comes from generation_config.json, if there is one. The stop tokens are every EOS that
// it, config.json or the tokenizer names, because checkpoints often have the right one in just one.
GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint,
                                            std::optional<TokenId> tokenizer_eos, int vocab_size);

}  // namespace tandem
