#pragma once

#include <array>

#include "model/layers/convolution.h"
#include "model/layers/position_scale.h"
#include "model/layers/projection.h"

namespace tandem {

// y = (x + filter(x)) / sqrt(terms), with the filter in tensor `name` as PyTorch's Conv1d has it.
Convolution residual_convolution(const LayerKit& kit, const std::string& name, int channels,
                                 int kernel_size);

// Inkling's attention. In place of RoPE, each query brings a bias for each distance. Keys and
// values pass a short convolution, and each row works out its own sinks.
class RelativeAttention {
 public:
  struct Spec {
    HeadShape heads;
    std::optional<int> window;
    int reach = 0;          // the distances that have a bias
    int relative_size = 0;  // of the part of a query that gives it
    int kernel_size = 0;
    float length_limit = 0;  // of queries and keys
    float relative_length_limit = 0;
    float value_epsilon = 0;
    PositionScale::Spec query_scale;
    bool dynamic_filters = false;  // each row adds filters of its own
  };

  // `kit` is the layer's.
  RelativeAttention(const LayerKit& kit, const Spec& spec);

  // From an input each for queries, keys and values.
  Branch operator()(const std::array<Input, 3>& inputs, StepContext& step) const;

 private:
  // Of keys, or of values.
  class FilteredProjection {
   public:
    FilteredProjection(const LayerKit& kit, const Spec& spec, const std::string& letter);
    void operator()(const Activations& x, const Tensor& out, StepContext& step) const;

   private:
    Projection linear_;
    std::optional<Projection> own_taps_;
    float tap_scale_;
    Convolution convolution_;
    Tensor taps_;
  };

  void clip(const Tensor& x, const Vector& scales, int head_size, float limit,
            StepContext& step) const;

  Spec spec_;
  CacheSlot cache_;
  Projection query_side_;
  Vector query_scales_;
  Vector relative_scales_;
  PositionScale by_position_;
  std::vector<Matrix> to_biases_;  // the same for each head
  FilteredProjection keys_;
  FilteredProjection values_;
  OutputProjection output_;

  Activations input_;
  Tensor projected_;  // the outputs' gates, relative queries, sinks, queries, keys and values
  Activations relative_;
  Tensor biases_;
  Scratch scratch_;
};

}  // namespace tandem
