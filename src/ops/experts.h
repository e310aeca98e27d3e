#pragma once

#include <vector>

#include "ops/matrix.h"
#include "ops/nonlinearity.h"
#include "ops/routing.h"

namespace tandem {

// Of a mixture of experts (MoE).
struct ExpertShape {
  Routing routing;
  int hidden_size = 0;
  int expert_size = 0;
  ActivationFormat activations = ActivationFormat::kF32;

  bool operator==(const ExpertShape&) const = default;
};

struct Expert {
  Matrix gate_up;
  Matrix down;
};

struct ExpertLayer {
  std::vector<Expert> experts;
  Vector bias;           // see route()
  Vector output_scales;  // for each expert, if there are any
  Gating gating;
};

// What a mixture takes of each row.
struct ExpertInputs {
  Activations x;
  // The router's. With one column more than there are experts, its sigmoid weights `shared`.
  Tensor logits;
  Tensor shared;  // the output of an MLP that every row passes, or no rows
};

}  // namespace tandem
