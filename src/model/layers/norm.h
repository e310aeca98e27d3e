#pragma once

#include <string>

#include "model/step_context.h"

namespace tandem {

// Without a name, it leaves rows as they are.
inline RmsNorm load_norm(const WeightLoader& weights, const std::string& name, int size,
                         const NormSpec& spec) {
  if (name.empty()) return {};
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

// RMS normalization of a branch's output.
class OutputNorm final : public BranchEnd {
 public:
  OutputNorm(const LayerKit& kit, const std::string& name, const NormSpec& spec)
      : norm_(load_norm(kit.weights, name, kit.hidden_size, spec)),
        output_(kit.space.tensor("output to normalize", kit.hidden_size)) {}

  Branch operator()(const Branch& branch, StepContext& step) const {
    step.store(output_, branch);
    return {this};
  }
  // Adds the norm of `y`, which it overwrites.
  void add(const Tensor& x, const Tensor& y, StepContext& step) const {
    step.backend().add(step.rows_of(x), Input{y, norm_}.into(y, step));
  }

  void finish(StepContext& step, const Store& store) const override {
    TANDEM_ASSERT(store.scale == 1);
    if (store.add) return add(store.out, output_, step);
    Input{output_, norm_}.into(store.out, step);
  }

 private:
  RmsNorm norm_;
  Tensor output_;
};

}  // namespace tandem
