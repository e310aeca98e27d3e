#pragma once

#include <cstdint>
#include <optional>

#include "kernels/layout.h"
#include "model/spec.h"

namespace tandem {

struct MatrixCost {
  std::int64_t weights = 0;  // a row multiplies each once
  std::int64_t bytes = 0;    // once packed; a step reads each once

  static MatrixCost of(std::int64_t outputs, std::int64_t inputs, Precision precision);
  MatrixCost operator+(const MatrixCost& other) const {
    return {weights + other.weights, bytes + other.bytes};
  }
  bool operator==(const MatrixCost&) const = default;
};

// What a layer holds and does, in terms that every kind of layer shares.
struct LayerCost {
  MatrixCost caching;  // the matrices that fill the cache
  MatrixCost shared;   // the others that every row passes
  MatrixCost expert;   // one of those that rows are routed to
  int experts = 0;
  int experts_per_row = 0;
  std::int64_t vector_parameters = 0;  // norms and biases
  std::int64_t key_operations = 0;     // for each token that a row attends to
  std::int64_t key_bytes = 0;          // cached for each token
  std::optional<int> window;
  std::int64_t state_operations = 0;  // for each row, on its sequence's recurrent state
  std::int64_t state_bytes = 0;
  // About how much memory a row works in.
  std::int64_t mixer_floats = 0;
  std::int64_t feed_forward_floats = 0;

  bool operator==(const LayerCost&) const = default;
};

LayerCost layer_cost(const ModelSpec& model, const LayerSpec& layer, Precision precision);

}  // namespace tandem
