#pragma once

#include <string>

#include "model/step_context.h"

namespace tandem {

// LayerNorm on the residual stream itself, as it follows each branch in BERT.
class PostNorm {
 public:
  PostNorm(const LayerKit& kit, const std::string& name, float epsilon, Basis basis)
      : norm_{kit.weights.vector(name + ".weight", kit.hidden_size),
              kit.weights.vector(name + ".bias", kit.hidden_size), epsilon},
        rounded_(kit.activations("input", kit.hidden_size)),
        basis_(basis) {}

  // Normalizes `x` in place, and returns it rounded for the next module.
  Activations operator()(const Tensor& x, StepContext& step) const {
    step.backend().layer_norm(x, norm_, x, rounded_, basis_);
    return step.rows_of(rounded_);
  }

 private:
  LayerNorm norm_;
  Activations rounded_;
  Basis basis_;
};

}  // namespace tandem
