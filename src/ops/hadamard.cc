#include "ops/hadamard.h"

#include "ops/kernel_table.h"
#include "ops/stored_values.h"

namespace tandem {

std::vector<float> in_hadamard_basis(const StoredTensor& weights) {
  std::vector<float> values(std::size_t{1} * weights.rows * weights.columns);
  const int groups = weights.columns / kGroup;
  for (int row = 0; row < weights.rows; ++row) {
    const auto inputs =
        std::span(values).subspan(std::size_t{1} * row * weights.columns, weights.columns);
    read_floats(weights, row, 0, inputs);
    kScalarKernels.hadamard(inputs.data(), groups);
    for (float& value : inputs.first(groups * kGroup)) value /= kGroup;
  }
  release(weights);
  return values;
}

}  // namespace tandem
