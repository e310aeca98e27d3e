#pragma once

#include "cluster/ring/ring_trunk.h"
#include "exactness/spoiled_stage.h"
#include "exactness/trial.h"

namespace tandem {

// Rank 0's side of a trial, for which the other ranks load their parts.
class RankTrial {
 public:
  // Once its trunk is gone, it counts each rank's rows in `coverage`.
  RankTrial(Network& network, Backend& backend, const Blueprint& blueprint,
            const ModelOptions& options, Coverage& coverage);
  ~RankTrial();

  Wiring wire(Backend& backend, const ModelSpec& spec, const ModelOptions& options);

 private:
  Ring ring_;
  ModelPart part_;
  Coverage& coverage_;
  SpoiledStage stage_;
  Worker worker_;
};

// The other ranks' side, until rank 0 ends the trials.
void follow_trials(Network& network);
void end_trials(Network& network);

}  // namespace tandem
