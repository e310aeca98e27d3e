#pragma once

#include <functional>
#include <memory>
#include <string>

#include "model/layer_needs.h"
#include "model/weight_loader.h"
#include "model/workspace.h"

namespace tandem {

class StepContext;

// What a layer and its modules are loaded with.
struct LayerKit {
  WeightLoader weights;
  Workspace& space;
  LayerNeeds& needs;
  int hidden_size = 0;
  bool cache_only = false;  // no row will get past the layer's cache, so the rest may be left out
  Workspace* expert_space = nullptr;       // on another back end, if that is to hold the experts
  std::optional<StoredVector> input_norm;  // that a module's input passes

  LayerKit module(const std::string& name) const { return with(weights.module(name)); }
  LayerKit at(WeightFormat format) const { return with(weights.at(format)); }
  LayerKit with(WeightLoader other) const {
    return {std::move(other), space, needs, hidden_size, cache_only, expert_space, input_norm};
  }
  // Room for the inputs of this kit's matrices.
  Activations activations(const std::string& use, int columns) const {
    return space.activations(use, columns, weights.format());
  }
};

// One of a model's layers. It keeps nothing between steps but through its StepContext.
class Layer {
 public:
  virtual ~Layer() = default;

  // Updates the residual stream `x` in place.
  virtual void forward(StepContext& step, const Tensor& x) const = 0;
};

// Loads a layer. It runs once to count the layer's costs, and again on the rank that holds it.
using LayerFactory = std::function<std::unique_ptr<Layer>(const LayerKit&)>;

}  // namespace tandem
