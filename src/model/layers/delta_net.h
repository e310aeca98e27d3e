#pragma once

#include "model/layers/projection.h"

namespace tandem {

// Gated DeltaNet: a short convolution, then a matrix for each head that learns to map keys to
// values.
class DeltaNet {
 public:
  struct Spec {
    using Module = DeltaNet;

    DeltaShape shape;
    NormSpec norm;  // of each head's output
    std::string name = "linear_attn";
    bool sigmoid_gate = false;  // on the output, in place of SiLU
  };

  // `kit` is that of the module that holds this one.
  DeltaNet(const LayerKit& kit, const Spec& spec);

  Branch operator()(const Input& input, StepContext& step) const;

 private:
  Tensor own_gates(const Input& input, StepContext& step) const;

  Split key_heads_;
  Split value_heads_;
  Split outputs_;
  DeltaLayer layer_;  // this member's heads, without their states
  bool sigmoid_gate_;
  StateSlot states_;
  Projection in_;
  Projection gate_in_;
  RmsNorm norm_;
  OutputProjection out_;

  Activations input_;
  Activations exact_input_;
  Tensor projected_;
  Tensor gates_;
  Tensor own_gates_;
};

}  // namespace tandem
