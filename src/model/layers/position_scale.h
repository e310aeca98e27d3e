#pragma once

#include <functional>
#include <vector>

#include "model/step_context.h"

namespace tandem {

// Multiplies rows by a function of their position. Models do that to their queries, so that
// attention stays sharp in a long context.
class PositionScale {
 public:
  using Spec = std::function<float(int position)>;  // empty for none

  PositionScale(const LayerKit& kit, Spec scale_at)
      : scale_at_(std::move(scale_at)),
        on_host_(scale_at_ ? kit.space.max_rows() : 0),
        scales_(scale_at_ ? kit.space.tensor("position scales", 1) : Tensor()) {}

  void operator()(const Tensor& x, StepContext& step) const {
    if (!scale_at_) return;
    for (int row = 0; row < step.rows(); ++row) on_host_[row] = scale_at_(step.position(row));
    step.backend().write(step.rows_of(scales_),
                         std::as_bytes(std::span(on_host_).first(step.rows())));
    step.backend().multiply(step.rows_of(x), scales_, {x});
  }

 private:
  Spec scale_at_;
  mutable std::vector<float> on_host_;
  Tensor scales_;
};

}  // namespace tandem
