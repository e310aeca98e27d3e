#pragma once

#include "ops/epilogue.h"

namespace tandem {

class StepContext;

// The last operation of a module.
class BranchEnd {
 public:
  virtual void finish(StepContext& step, const Store& store) const = 0;

 protected:
  ~BranchEnd() = default;
};

// A module's output, of which the last operation has yet to run, so that the residual add and any
// factor can be fused into it. Hand it to the StepContext before another module runs.
struct [[nodiscard]] Branch {
  const BranchEnd* end = nullptr;
  float scale = 1;

  Branch operator*(float factor) const { return {end, scale * factor}; }
};

}  // namespace tandem
