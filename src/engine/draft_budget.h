#pragma once

#include <span>
#include <vector>

#include "draft/drafter.h"
#include "engine/cost_model.h"
#include "engine/sequence.h"

namespace tandem {

struct DraftLimits {
  int max_rows = 0;  // in all steps that are under way
  int forced = 0;    // as in Appetite
  int width = 1;
};

// A step, as far as drafts have to fit into it.
struct DraftRoom {
  StepWork decoding;
  int position = 0;  // a decoding row's, on average
  double limit = 0;  // seconds
  // A drafted row's time is then taken from prompts, so there are few, and only near certainties.
  bool beside_prompts = false;
  int rows_under_way = 0;  // drafted in other steps
};

// Decides which drafted tokens are worth verifying, across all sequences and drafters.
class DraftBudget {
 public:
  DraftBudget(const DraftLimits& limits, int max_sequences);

  Appetite appetite(const CostModel& costs, const DraftRoom& room) const;
  // Marks nodes as chosen, likeliest first, for the most tokens a second.
  void choose(std::span<Sequence* const> sequences, const CostModel& costs, const DraftRoom& room);

 private:
  struct Pick {
    float chance;
    int sequence;
    int node;
    bool branch;
  };

  void rank(std::span<Sequence* const> sequences, double least_chance, int max_rows);

  DraftLimits limits_;
  std::vector<Pick> picks_;
};

}  // namespace tandem
