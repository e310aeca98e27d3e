#include "model/layers/gated_mlp.h"

namespace tandem {

GatedMlp::GatedMlp(const LayerKit& kit, const Spec& spec)
    : gate_up_(kit.module(spec.name), kit.hidden_size,
               {{"gate_proj", spec.size, spec.bias}, {"up_proj", spec.size, spec.bias}},
               StoredMatrix::kGated),
      down_(kit.module(spec.name), "down_proj", spec.size, spec.bias),
      input_(kit.activations("input", kit.hidden_size)) {}

Branch GatedMlp::operator()(const Activations& x, StepContext& step) const {
  gate_up_(x, Gate{down_.input(step)}, step);
  return down_.branch();
}

}  // namespace tandem
