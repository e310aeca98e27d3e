#pragma once

#include "model/layers/projection.h"

namespace tandem {

struct GatedMlp {
  GatedMlp(const BlockKit& kit, int size, bool bias)
      : gate_up(kit, kit.model.hidden_size, size, bias),
        down(kit, size, {{"down_proj", kit.model.hidden_size, bias}}) {}

  GatedProjection gate_up;
  Projection down;
};

}  // namespace tandem
