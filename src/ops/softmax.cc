#include "ops/softmax.h"

#include <algorithm>
#include <limits>

#include "ops/kernel_table.h"
#include "ops/portable_math.h"

namespace tandem {

int argmax(const KernelTable& kernels, std::span<const float> logits) {
  return kernels.argmax(logits.data(), static_cast<int>(logits.size()));
}

float softmax_weights(const KernelTable& kernels, std::span<const float> logits, float temperature,
                      std::span<float> weights) {
  const float factor = std::min(1 / temperature, std::numeric_limits<float>::max());
  return kernels.exp_sum(logits.data(), static_cast<int>(logits.size()),
                         logits[argmax(kernels, logits)], factor, weights.data());
}

void find_likeliest(const KernelTable& kernels, std::span<float> logits, std::span<Likely> out) {
  const float sum = softmax_weights(kernels, logits, 1, logits);
  for (Likely& each : out) {
    const int index = argmax(kernels, logits);
    each = {index, logits[index] > 0 ? logits[index] / sum : 0};
    logits[index] = -1;
  }
}

double log_normalizer(const KernelTable& kernels, std::span<const float> logits,
                      std::span<float> scratch) {
  const float max = logits[argmax(kernels, logits)];
  return max + portable_log(kernels.exp_sum(logits.data(), static_cast<int>(logits.size()), max, 1,
                                            scratch.data()));
}

}  // namespace tandem
