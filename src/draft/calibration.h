#pragma once

#include <array>

#include "draft/tree.h"

namespace tandem {

// By what factor each bucket of proposals has lately been right more often than was expected.
class Calibration {
 public:
  // Until about `caution` tokens were expected the factor stays near 1, and outcomes fade over
  // about `memory` proposals.
  Calibration(float caution, float memory) : caution_(caution), kept_(1 - 1 / memory) {}

  float corrected(const Proposal& proposal, float acceptance) const {
    const Tally& tally = tallies_[proposal.drafter][proposal.bucket];
    const float scaled = acceptance * (tally.right + caution_) / (tally.expected + caution_);
    return scaled < kSurest ? scaled : kSurest;
  }

  void add(const Proposal& proposal, float acceptance, bool right) {
    Tally& tally = tallies_[proposal.drafter][proposal.bucket];
    tally = {tally.right * kept_ + (right ? 1.0F : 0.0F), tally.expected * kept_ + acceptance};
  }

 private:
  static constexpr float kSurest = 0.99F;

  struct Tally {
    float right = 0;
    float expected = 0;
  };

  float caution_;
  float kept_;
  ByDrafter<std::array<Tally, Proposal::kBuckets>> tallies_{};
};

}  // namespace tandem
