#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "draft/drafters.h"

namespace tandem {

// The drafters in use, and what all requests have taught about them. With none, it does nothing.
class Speculator {
 public:
  Speculator() = default;
  explicit Speculator(std::vector<std::unique_ptr<Drafter>> drafters)
      : drafters_(std::move(drafters)) {}

  // Null if there are no drafters. It must not outlive this object, nor may this one move.
  std::unique_ptr<Draft> open(DraftTree& tree, int expected_length, bool greedy, bool forced);
  void advance(std::span<const Progress> sequences, const Tensor& taps, const Appetite& appetite);

 private:
  std::vector<std::unique_ptr<Drafter>> drafters_;
  Acceptance greedy_{4, 1000};
  Acceptance sampled_{4, 1000};
};

// Throws an Error that names the drafter.
Speculator load_speculator(const DraftTarget& target, bool ngram,
                           const std::optional<DrafterSpec>& learned);

}  // namespace tandem
