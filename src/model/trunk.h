#pragma once

#include <vector>

#include "cache/kv_store.h"
#include "cache/state_store.h"
#include "model/layers/decoder_layer.h"
#include "model/step.h"
#include "model/step_context.h"

namespace tandem {

struct ModelOptions {
  Precision precision = Precision::kInt8;
  int max_rows = 0;  // in one step
  int pages = 0;
  int states = 0;
};

// The decoder layers, and the bytes of their cache and recurrent states.
class Trunk {
 public:
  Trunk(Cpu& cpu, const WeightLoader& weights, const ModelSpec& spec, const ModelOptions& options);

  // Takes each row's embedding in `hidden`, and returns the states of the rows that are read.
  Tensor run(const Step& step, const Tensor& hidden);

  const KvStore& cache() const { return cache_; }
  const StateStore& states() const { return states_; }

 private:
  KvStore cache_;
  StateStore states_;
  Workspace space_;
  StepContext context_;
  std::vector<DecoderLayer> layers_;
};

}  // namespace tandem
