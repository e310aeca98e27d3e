#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "draft/drafter.h"
#include "engine/speculator.h"

namespace tandem {

struct DraftLimits {
  int max_rows = 0;      // in all steps that are under way
  int fixed_tokens = 0;  // as in DraftBudget
  int width = 1;
};

// A decoding sequence's draft.
struct PlacedTree {
  DraftTree* tree = nullptr;
  int position = 0;  // of its root
};

// Decides which drafted tokens are worth verifying, across all sequences and drafters.
class DraftSelector {
 public:
  DraftSelector(const DraftLimits& limits, int max_sequences);

  DraftBudget budget(const CostModel& costs, const StepRoom& room) const;
  // Marks nodes as chosen, likeliest first, for the most tokens a second.
  void choose(std::span<const PlacedTree> drafts, const CostModel& costs, const StepRoom& room);

 private:
  struct Pick {
    float chance;
    int draft;
    int node;
    bool branch;
  };

  void rank(std::span<const PlacedTree> drafts, double least_chance, int max_rows);

  double speedup() const { return std::max(1.0, tokens_ / time_); }
  void learn(double tokens, double time, int rows);

  DraftLimits limits_;
  // Of recent steps on average, the first two as multiples of a plain step's.
  double tokens_ = 1;
  double time_ = 1;
  double rows_ = 0;  // drafted ones
  std::vector<Pick> picks_;
};

}  // namespace tandem
