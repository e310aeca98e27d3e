#include "model/layers/host_experts.h"

namespace tandem {

HostExperts::HostExperts(const LayerKit& kit, Workspace& host, int router_outputs)
    : host_(host.backend()),
      normalized_(kit.space.tensor("normalized", kit.hidden_size)),
      rows_(host.tensor("rows", kit.hidden_size)),
      input_(host.activations("input", kit.hidden_size, kit.weights.format())),
      logits_(host.tensor("router logits", router_outputs)),
      shared_(host.tensor("shared output", kit.hidden_size)) {}

// Each back end has its own layout of activations, so they travel as floats.
void HostExperts::send_input(const Input& input, StepContext& step) const {
  if (step.rows() == 0) return;
  host_.write(rows_, step.backend(), input.into(normalized_, step));
  host_.normalize(step.rows_of(rows_), {}, input_);
}

void HostExperts::run(StepContext& step, const Tensor& logits, const Tensor& shared,
                      const ExpertLayer& layer, Scratch scratch, const Store& store) const {
  if (step.rows() == 0) return;
  Backend& own = step.backend();
  host_.write(logits_, own, step.rows_of(logits));
  if (shared.rows > 0) host_.write(shared_, own, step.rows_of(shared));
  // Each expert's output is added to the residual in turn, so that has to travel too.
  if (store.add) host_.write(rows_, own, step.rows_of(store.out));
  host_.experts({step.rows_of(input_), logits_, shared.rows > 0 ? shared_ : Tensor()}, layer,
                scratch, {rows_, store.add, store.scale});
  own.write(store.out, host_, step.rows_of(rows_));
}

}  // namespace tandem
