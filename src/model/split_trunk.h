#pragma once

#include <memory>

#include "model/spec.h"
#include "model/trunk.h"
#include "ops/backend.h"

namespace tandem {

// Runs a model's first layers on the back end that has its ends, and the others on a second one.
class SplitTrunk final : public Trunk {
 public:
  struct Half {
    Backend& backend;
    std::unique_ptr<Trunk> layers;  // which have run when start() returns
  };

  // `second` starts with layer `boundary`.
  SplitTrunk(Half first, Half second, int boundary, const ModelOptions& options,
             const ModelSpec& spec);

  void start(const Step& step, const Tensor& hidden, const Tensor& entering) override;
  std::optional<Output> finish(const Step& /*step*/) override { return output_; }
  void list_caches(CacheBytes& caches) const override {
    first_.layers->list_caches(caches);
    second_.layers->list_caches(caches);
  }

 private:
  Half first_;
  Half second_;
  int boundary_;
  int hidden_size_;
  std::vector<int> entered_;
  Tensor hidden_;  // both on the second back end
  Tensor entering_;
  Output output_;
};

}  // namespace tandem
