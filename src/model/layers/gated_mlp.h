#pragma once

#include "model/layers/projection.h"

namespace tandem {

// down_proj(silu(gate_proj(x)) * up_proj(x)), or with another gating.
class GatedMlp {
 public:
  struct Spec {
    using Module = GatedMlp;

    int size = 0;
    bool bias = false;
    std::string name = "mlp";
    Gating gating;
    std::string gate_up;  // unless empty, one linear has the gate's outputs and then the others
    std::string down = "down_proj";
  };

  // `kit` is that of the module that holds this one.
  GatedMlp(const LayerKit& kit, const Spec& spec);

  Branch operator()(const Input& input, StepContext& step) const {
    return (*this)(input.into(input_, step), step);
  }
  Branch operator()(const Activations& x, StepContext& step) const;

 private:
  Gating gating_;
  Projection gate_up_;
  OutputProjection down_;
  Activations input_;
};

}  // namespace tandem
