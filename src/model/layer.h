#pragma once

#include <functional>
#include <memory>
#include <string>

#include "model/layer_needs.h"
#include "model/tensor_share.h"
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
  bool is_last = false;  // of the model's layers, so that it may have to prepare for the head
  TensorShare share;     // of each matrix's outputs

  LayerKit module(const std::string& name) const { return with(weights.module(name)); }
  // From a layer's kit, that of the module that holds all layers.
  LayerKit model() const { return with(weights.parent().parent()); }
  LayerKit at(WeightFormat format) const { return with(weights.at(format)); }
  LayerKit with(WeightLoader other) const {
    return {std::move(other), space,      needs,   hidden_size, cache_only,
            expert_space,     input_norm, is_last, share};
  }
  // For Backend::embed. It stays in its file.
  StoredTensor table(const std::string& name, int rows, int columns) const {
    needs.table_values += std::int64_t{rows} * columns;
    return weights.tensor(name, {rows, columns});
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

  // Of the first layer: makes the embedding in `x` the state that enters it.
  virtual void begin(StepContext& /*step*/, const Tensor& /*x*/) const {}
  // Updates `x` in place, which is ModelSpec::row_size() wide.
  virtual void forward(StepContext& step, const Tensor& x) const = 0;
};

// Loads a layer. It runs once to count the layer's costs, and again on the rank that holds it.
using LayerFactory = std::function<std::unique_ptr<Layer>(const LayerKit&)>;

}  // namespace tandem
