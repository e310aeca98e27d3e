#pragma once

#include "model/layers/norm.h"

namespace tandem {

// Carries rows to experts that lie on another back end than their layer, and their sums back. So a
// GPU can run a model whose experts it has no room for.
class HostExperts {
 public:
  // `host` is the other back end's.
  HostExperts(const LayerKit& kit, Workspace& host, int router_outputs);

  void send_input(const Input& input, StepContext& step) const;
  // `logits` and `shared` are as in ExpertInputs, and on the layer's back end like `store`.
  void run(StepContext& step, const Tensor& logits, const Tensor& shared, const ExpertLayer& layer,
           Scratch scratch, const Store& store) const;

 private:
  Backend& host_;
  Tensor normalized_;  // on the layer's back end, unlike the rest
  Tensor rows_;
  Activations input_;
  Tensor logits_;
  Tensor shared_;
};

}  // namespace tandem
