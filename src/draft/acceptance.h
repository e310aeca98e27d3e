#pragma once

#include <array>

#include "draft/tree.h"

namespace tandem {

// By what factor each bucket of opinions has lately been right more often than was expected.
class Acceptance {
 public:
  // Until about `caution` tokens were expected the factor stays near 1, and outcomes fade over
  // about `memory` opinions.
  Acceptance(float caution, float memory) : caution_(caution), kept_(1 - 1 / memory) {}

  float corrected(const Opinion& opinion, float odds) const {
    const Tally& tally = tallies_[opinion.drafter][opinion.bucket];
    const float scaled = odds * (tally.right + caution_) / (tally.expected + caution_);
    return scaled < kSurest ? scaled : kSurest;
  }

  void add(const Opinion& opinion, float odds, bool right) {
    Tally& tally = tallies_[opinion.drafter][opinion.bucket];
    tally = {tally.right * kept_ + (right ? 1.0F : 0.0F), tally.expected * kept_ + odds};
  }

 private:
  static constexpr float kSurest = 0.99F;

  struct Tally {
    float right = 0;
    float expected = 0;
  };

  float caution_;
  float kept_;
  ByDrafter<std::array<Tally, Opinion::kBuckets>> tallies_{};
};

}  // namespace tandem
