#include "quantize/divergence.h"

#include <algorithm>
#include <cmath>

#include "model/model.h"
#include "model/read_spec.h"

namespace tandem {
namespace {

double log_sum_exp(std::span<const float> logits) {
  const double largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  return largest + std::log(sum);
}

double kl_divergence(std::span<const float> exact, std::span<const float> other) {
  const double exact_total = log_sum_exp(exact);
  const double other_total = log_sum_exp(other);
  double sum = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const double logprob = exact[i] - exact_total;
    sum += std::exp(logprob) * (logprob - (other[i] - other_total));
  }
  return sum;
}

std::ptrdiff_t likeliest(std::span<const float> logits) {
  return std::ranges::max_element(logits) - logits.begin();
}

}  // namespace

Divergence measure_divergence(Cpu& cpu, const Checkpoint& exact, const Checkpoint& quantized,
                              const Samples& samples) {
  const ModelSpec exact_spec = read_model_spec(exact);
  const ModelSpec quantized_spec = read_model_spec(quantized);
  LayerwisePass reference(cpu, exact, exact_spec, Formats::of(Precision::kF32), samples);
  LayerwisePass tried(cpu, quantized, quantized_spec, Formats::of(Precision::kStored), samples);
  for (const LayerRange range : smallest_stages(exact_spec)) {
    reference.run_layers(range);
    tried.run_layers(range);
  }
  Divergence mean{.tokens = reference.rows()};
  for (int first = 0; first < mean.tokens; first += Model::kLogitRows) {
    const int count = std::min(Model::kLogitRows, mean.tokens - first);
    const HostTensor expected = reference.logits(first, count);
    const HostTensor actual = tried.logits(first, count);
    for (int row = 0; row < count; ++row) {
      mean.kl += kl_divergence(expected.row(row), actual.row(row)) / mean.tokens;
      if (likeliest(expected.row(row)) == likeliest(actual.row(row)))
        mean.same_best += 1.0 / mean.tokens;
    }
  }
  return mean;
}

}  // namespace tandem
