#pragma once

#include <span>
#include <vector>

#include "draft/drafter.h"
#include "engine/cost_model.h"
#include "engine/sequence.h"

namespace tandem {

struct DraftLimits {
  int max_rows = 0;  // in one step
  int forced = 0;    // as in Appetite
  int width = 1;
};

// Decides which drafted tokens are worth verifying, across all sequences and drafters.
class DraftBudget {
 public:
  DraftBudget(const DraftLimits& limits, int max_sequences);

  // For a step whose decoding rows are `decoding`.
  Appetite appetite(const CostModel& costs, StepWork decoding) const;
  // Marks nodes as chosen, likeliest first, for the most tokens a second within `limit` seconds. If
  // prompts are being read, a row's time is taken from them, and only near certainties are chosen.
  void choose(std::span<Sequence* const> sequences, const CostModel& costs,
              const StepWork& decoding, double limit, bool beside_prompts);

 private:
  struct Pick {
    float chance;
    int sequence;
    int node;
    bool branch;
  };

  void rank(std::span<Sequence* const> sequences, double least_chance);

  DraftLimits limits_;
  std::vector<Pick> picks_;
};

}  // namespace tandem
