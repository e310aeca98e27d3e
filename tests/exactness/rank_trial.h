#pragma once

#include "cluster/ring/ring_trunk.h"
#include "exactness/spoiled_stage.h"
#include "exactness/trial.h"

namespace tandem {

// Rank 0's side of a trial, for which the other ranks load their parts.
class RankTrial {
 public:
  // Once its trunk is gone, it counts each rank's rows in `coverage`.
  RankTrial(const DraftTarget& target, const Setting& setting, Coverage& coverage);
  ~RankTrial();

  // Gives the target what a drafter needs of the ring.
  std::unique_ptr<Trunk> make_trunk(DraftTarget& target);

 private:
  Ring ring_;
  Coverage& coverage_;
  SpoiledStage stage_;
  Worker worker_;
};

// The other ranks' side, until rank 0 ends the trials.
void follow_trials(Network& network);
void end_trials(Network& network);

}  // namespace tandem
