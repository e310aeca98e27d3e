#pragma once

// The arithmetic of sampling, on one row of logits. Call these from a task of the Host's pool.

#include <span>

namespace tandem {

struct KernelTable;

// The first index of the largest value.
int argmax(const KernelTable& kernels, std::span<const float> logits);

// weights = exp((logits - max) / temperature); returns their sum. The spans may be the same.
float softmax_weights(const KernelTable& kernels, std::span<const float> logits, float temperature,
                      std::span<float> weights);

struct Likely {
  int index = 0;
  float probability = 0;
};

// Fills `out` with the likeliest, in order. Overwrites `logits`.
void find_likeliest(const KernelTable& kernels, std::span<float> logits, std::span<Likely> out);

// What to subtract from a logit to get its logprob. Overwrites `scratch`.
double log_normalizer(const KernelTable& kernels, std::span<const float> logits,
                      std::span<float> scratch);

}  // namespace tandem
