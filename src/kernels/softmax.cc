#include "kernels/softmax.h"

#include <algorithm>
#include <limits>

#include "kernels/isa/table.h"
#include "kernels/portable_math.h"

namespace tandem {

int argmax(const Cpu& cpu, std::span<const float> logits) {
  return cpu.kernels().argmax(logits.data(), static_cast<int>(logits.size()));
}

float softmax_weights(const Cpu& cpu, std::span<const float> logits, float temperature,
                      std::span<float> weights) {
  const float factor = std::min(1 / temperature, std::numeric_limits<float>::max());
  return cpu.kernels().exp_sum(logits.data(), static_cast<int>(logits.size()),
                               logits[argmax(cpu, logits)], factor, weights.data());
}

void find_likeliest(const Cpu& cpu, std::span<float> logits, std::span<Likely> out) {
  const float sum = softmax_weights(cpu, logits, 1, logits);
  for (Likely& each : out) {
    const int index = argmax(cpu, logits);
    each = {index, logits[index] > 0 ? logits[index] / sum : 0};
    logits[index] = -1;
  }
}

double log_normalizer(const Cpu& cpu, std::span<const float> logits, std::span<float> scratch) {
  const float max = logits[argmax(cpu, logits)];
  return max + portable_log(cpu.kernels().exp_sum(logits.data(), static_cast<int>(logits.size()),
                                                  max, 1, scratch.data()));
}

}  // namespace tandem
