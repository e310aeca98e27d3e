#pragma once

#include <vector>

#include "cache/kv_store.h"
#include "cache/state_store.h"
#include "model/layers/decoder_layer.h"
#include "model/step.h"
#include "model/step_context.h"

namespace tandem {

// The hidden states that a drafter reads.
struct TapSpec {
  enum Final { kNone, kOfReadRows, kOfAllRows };

  Final final = kNone;        // behind the final norm
  std::vector<int> entering;  // or else those that enter these layers, side by side

  int width(int hidden_size) const {
    return hidden_size * (final != kNone ? 1 : static_cast<int>(entering.size()));
  }
};

struct ModelOptions {
  Precision precision = Precision::kInt8;
  int max_rows = 0;  // in one step
  int pages = 0;
  int states = 0;
  TapSpec taps;
};

// The decoder layers, and the bytes of their cache and recurrent states.
class Trunk {
 public:
  Trunk(Cpu& cpu, const WeightLoader& weights, const ModelSpec& spec, const ModelOptions& options);

  // Takes each row's embedding in `hidden`, and returns the states of the rows that are read, or of
  // all if a drafter needs them. Writes those that enter tapped layers to `taps`.
  Tensor run(const Step& step, const Tensor& hidden, const Tensor& taps);
  std::span<const int> read_rows() const { return context_.read_rows(); }

  const KvStore& cache() const { return cache_; }
  const StateStore& states() const { return states_; }

 private:
  TapSpec taps_;
  KvStore cache_;
  StateStore states_;
  Workspace space_;
  StepContext context_;
  std::vector<DecoderLayer> layers_;
};

}  // namespace tandem
