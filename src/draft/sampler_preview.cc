#include "draft/sampler_preview.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sampling/random.h"

namespace tandem {
namespace {

// The model may let through a token that the drafter's distribution would cut off.
constexpr double kCutOffShare = 0.1;

}  // namespace

SamplerPreview::SamplerPreview(const Request& request)
    : seed_(request.seed),
      choice_(request.choice),
      temperature_(request.sampling.greedy() ? 0 : request.sampling.temperature),
      top_k_(request.sampling.top_k),
      top_p_(request.sampling.top_p),
      min_p_(request.sampling.min_p) {}

// The sampler takes the largest of logit + temperature * Gumbel noise. A greedy guess is taken to
// be right by the softmax of the drafter's logits, so a sampled one is by the softmax of that sum.
void SamplerPreview::rerank(std::span<Likely> guesses, int position) const {
  constexpr double kHottest = 8;  // beyond it a power could overflow, and all guesses fail anyway
  const double top = guesses.front().probability;
  if (greedy() || !(top > 0)) return;
  const auto weight = [&](const Likely& guess) {
    return std::pow(guess.probability / top, 1 / temperature_);
  };
  double all_weights = 0;
  double total = 1;  // starts as the probability of all other tokens
  for (const Likely& guess : guesses) {
    all_weights += weight(guess);
    total -= guess.probability;
  }
  total = std::max(total, 0.0);

  const std::uint64_t random = random_bits(seed_, choice_, position);
  std::array<double, kMostGuesses> scores{};
  double weights_before = 0;
  for (int rank = 0; const Likely& guess : guesses) {
    const bool cut_off = (top_k_ > 0 && rank >= top_k_) || weight(guess) < min_p_ ||
                         (rank > 0 && weights_before >= top_p_ * all_weights);
    const double luck =
        (cut_off ? kCutOffShare : 1) / TokenNoise(random, guess.index).exponential();
    total += scores[rank++] =
        guess.probability * std::pow(luck, std::min<double>(temperature_, kHottest));
    weights_before += weight(guess);
  }
  for (int rank = 0; Likely & guess : guesses)
    guess.probability = static_cast<float>(scores[rank++] / total);
  std::ranges::sort(guesses, {},
                    [](const Likely& each) { return std::pair(-each.probability, each.index); });
}

}  // namespace tandem
