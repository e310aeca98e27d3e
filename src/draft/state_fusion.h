#pragma once

#include <vector>

#include "model/layers/projection.h"

namespace tandem {

// Makes one state of those that enter several of the model's layers. EAGLE-3.1 first norms each of
// them, and some drafters norm them together.
class StateFusion {
 public:
  // `kit` is that of the module that holds `fc`.
  StateFusion(const LayerKit& kit, int states, int state_size, const NormSpec& norm)
      : projection_(kit, states * state_size,
                    {{"fc", kit.hidden_size, kit.weights.has("fc.bias")}}),
        input_(kit.activations("model states", states * state_size)) {
    if (kit.weights.has_module("input_norm"))
      whole_norm_ = load_norm(kit.weights, "input_norm", input_.columns, norm);
    for (int i = 0; i < states && kit.weights.has_module("fc_norm"); ++i) {
      part_norms_.push_back(
          load_norm(kit.weights, "fc_norm." + std::to_string(i), state_size, norm));
    }
  }

  // It may overwrite `states`.
  void into(const Tensor& out, const Tensor& states, StepContext& step) const {
    for (int first = 0; const RmsNorm& norm : part_norms_) {
      const Tensor part = states.slice_columns(first, norm.weights.size);
      Input{part, norm}.into(part, step);
      first += part.columns;
    }
    projection_.into(out, Input{states, whole_norm_}.into(input_, step), step);
  }

 private:
  Projection projection_;
  Activations input_;
  RmsNorm whole_norm_;
  std::vector<RmsNorm> part_norms_;
};

}  // namespace tandem
