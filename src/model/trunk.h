#pragma once

#include <vector>

#include "cache/kv_store.h"
#include "model/decoder_layer.h"
#include "model/step.h"
#include "model/step_context.h"

namespace tandem {

struct ModelOptions {
  Precision precision = Precision::kInt8;
  int max_rows = 0;  // in one step
  int pages = 0;
};

// The decoder layers, and the bytes of their cache.
class Trunk {
 public:
  Trunk(Cpu& cpu, const WeightLoader& weights, const ModelSpec& spec, const ModelOptions& options);

  // Takes each row's embedding in `hidden`, and returns the states of the rows that are read.
  Tensor run(const Step& step, const Tensor& hidden);

  const KvStore& cache() const { return cache_; }

 private:
  std::vector<DecoderLayer> layers_;
  KvStore cache_;
  StepContext context_;
};

}  // namespace tandem
