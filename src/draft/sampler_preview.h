#pragma once

#include <span>

#include "engine/engine.h"
#include "ops/softmax.h"

namespace tandem {

// What a drafter can know of a request's coming draws: their options, and their noise.
class SamplerPreview {
 public:
  // Of a drafter's likeliest tokens. At temperature 1 they hold most of the probability.
  static constexpr int kMostGuesses = 16;

  SamplerPreview() = default;  // of a greedy request
  explicit SamplerPreview(const Request& request);

  bool greedy() const { return temperature_ == 0; }
  // Turns a drafter's likeliest tokens for `position` into those that the sampler is likeliest to
  // draw there, again in order.
  void rerank(std::span<Likely> guesses, int position) const;

 private:
  std::uint64_t seed_ = 0;
  std::uint32_t choice_ = 0;
  float temperature_ = 0;
  int top_k_ = 0;
  float top_p_ = 1;
  float min_p_ = 0;
};

}  // namespace tandem
