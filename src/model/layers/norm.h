#pragma once

#include <string>

#include "model/step_context.h"

namespace tandem {

inline RmsNorm load_norm(const WeightLoader& weights, const std::string& name, int size,
                         const NormSpec& spec) {
  return {weights.load({weights.tensor(name + ".weight", {size}), spec.offset}), spec.epsilon};
}

// What a module reads: rows, perhaps under a norm that has yet to be applied, so that it can be
// fused with their rounding to each format that the module needs.
struct Input {
  Tensor rows;
  RmsNorm norm;

  // `room` is a Tensor, or Activations.
  template <typename Room>
  Room into(const Room& room, StepContext& step) const {
    step.backend().normalize(step.rows_of(rows), norm, room);
    return step.rows_of(room);
  }
};

// RMS normalization of the residual stream.
class Norm {
 public:
  Norm() = default;  // leaves rows as they are
  Norm(const LayerKit& kit, const std::string& name, const NormSpec& spec)
      : stored_{{kit.weights.tensor(name + ".weight", {kit.hidden_size}), spec.offset}},
        norm_{kit.weights.load(*stored_), spec.epsilon} {}

  // For the module that reads its output, while the layer loads.
  LayerKit feeding(LayerKit kit) const {
    kit.input_norm = stored_;
    return kit;
  }
  Input operator()(const Tensor& x) const { return {x, norm_}; }

 private:
  std::optional<StoredVector> stored_;
  RmsNorm norm_;
};

}  // namespace tandem
