#pragma once

#include "model/layers/projection.h"

namespace tandem {

// Mamba-2: a short convolution, then a state for each head that decays and takes in each row.
class Mamba {
 public:
  struct Spec {
    using Module = Mamba;

    DeltaShape shape;  // its key heads are Mamba's groups, and their size is the state's
    NormSpec norm;     // of each group's output
    bool filter_bias = true;
    bool linear_bias = false;
    std::string name = "mamba";
  };

  // `kit` is that of the module that holds this one.
  Mamba(const LayerKit& kit, const Spec& spec);

  Branch operator()(const Input& input, StepContext& step) const;

 private:
  DeltaLayer layer_;  // without its states
  StateSlot states_;
  Projection in_;
  RmsNorm norm_;
  OutputProjection out_;

  Activations input_;
  Tensor projected_;  // the output's gate, the channels, the steps' logits, and room for the decays
};

}  // namespace tandem
