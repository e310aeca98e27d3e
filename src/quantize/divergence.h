#pragma once

#include "quantize/layerwise_pass.h"

namespace tandem {

struct Divergence {
  double kl = 0;         // in nats a token
  double same_best = 0;  // the share of tokens at which both models' likeliest is the same
  int tokens = 0;
};

// Of `quantized` as it is stored, from `exact` at f32.
Divergence measure_divergence(Cpu& cpu, const Checkpoint& exact, const Checkpoint& quantized,
                              const Samples& samples);

}  // namespace tandem
