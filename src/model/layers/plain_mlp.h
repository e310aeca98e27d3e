#pragma once

#include "model/layers/projection.h"

namespace tandem {

// down(function(up(x)))
class PlainMlp {
 public:
  struct Spec {
    using Module = PlainMlp;

    int size = 0;
    Nonlinearity function = Nonlinearity::kGelu;
    bool bias = false;
    std::string up;  // the linears' names
    std::string down;
    Basis input_basis = Basis::kPlain;
    bool transposed = false;  // as in LinearSpec
  };

  // `kit` is that of the module that holds this one.
  PlainMlp(const LayerKit& kit, const Spec& spec)
      : function_(spec.function),
        up_(kit, kit.hidden_size,
            {{.name = spec.up,
              .outputs = spec.size,
              .bias = spec.bias,
              .transposed = spec.transposed}},
            StoredMatrix::kStacked, {}, spec.input_basis),
        down_(kit,
              LinearSpec{.name = spec.down,
                         .outputs = kit.hidden_size,
                         .bias = spec.bias,
                         .transposed = spec.transposed},
              spec.size) {}

  Branch operator()(const Activations& x, StepContext& step) const {
    up_(x, Activate{function_, down_.input(step)}, step);
    return down_.branch();
  }

 private:
  Nonlinearity function_;
  Projection up_;
  OutputProjection down_;
};

}  // namespace tandem
