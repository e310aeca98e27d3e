#pragma once

#include "ops/tensor.h"

namespace tandem {

// (x - mean) / sqrt(variance + epsilon) * weights + bias
struct LayerNorm {
  Vector weights;
  Vector bias;
  float epsilon = 0;
};

// What a matrix's inputs are in. ops/hadamard.h says why.
enum class Basis { kPlain, kHadamard };

}  // namespace tandem
