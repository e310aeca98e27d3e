#include <fmt/core.h>

#include <numeric>

#include "backends/cuda/check/scenarios.h"

namespace tandem {
namespace {

class ShareTrial {
 public:
  ShareTrial(Trial& trial, const ShareCase& sizes)
      : trial_(trial),
        backend_(trial.backend),
        sizes_(sizes),
        x_(trial.inputs(sizes.rows, sizes.hidden_size, sizes.format)),
        out_(trial.tensor(sizes.rows, sizes.hidden_size)) {}

  void run_mlp() {
    const Activations inner = backend_.activations(sizes_.rows, sizes_.inner_size, x_.format);
    backend_.linear(x_, own_gate_up(), Gate{own(inner)}, {});
    gather(inner);
    backend_.linear(inner, own_down(), Store{own(out_), true}, {});
    trial_.note(out_);
  }

  void run_experts() {
    const Routing routing{3, 2};
    ExpertLayer layer;
    for (int i = 0; i < routing.experts; ++i) layer.experts.push_back({own_gate_up(), own_down()});
    const Scratch scratch = backend_.reserve(
        ExpertShape{routing, sizes_.hidden_size, sizes_.inner_size, x_.format}, sizes_.rows);
    const Activations all =
        backend_.activations(sizes_.rows * routing.per_row, sizes_.inner_size, x_.format);
    const Tensor logits = trial_.tensor(sizes_.rows, routing.experts + 1);
    const Tensor shared = trial_.tensor(sizes_.rows, sizes_.hidden_size);
    for (const int rows : {sizes_.rows, 0}) {
      const ExpertInputs inputs{x_.first_rows(rows), logits, own(shared)};
      const Activations activated = all.first_rows(rows * routing.per_row);
      backend_.activate_experts(inputs, layer, scratch, own(activated));
      gather(activated);
      backend_.mix_experts(inputs, layer, scratch, activated, {own(out_), true, 0.6F});
      trial_.note(out_);
    }
  }

 private:
  Activations own(const Activations& x) const {
    return backend_.slice_columns(x, sizes_.first, x.columns - sizes_.first);
  }
  Tensor own(const Tensor& x) const {
    return x.slice_columns(sizes_.first, x.columns - sizes_.first);
  }

  Matrix own_gate_up() { return own_matrix(sizes_.inner_size, sizes_.hidden_size, true); }
  Matrix own_down() { return own_matrix(sizes_.hidden_size, sizes_.inner_size, false); }

  Matrix own_matrix(int outputs, int inputs, bool gated) {
    const int parts = gated ? 2 : 1;
    const int first = parts * sizes_.first / kPanel;
    std::vector<int> panels(parts * divide_up(outputs, kPanel) - first);
    std::iota(panels.begin(), panels.end(), first);
    return trial_.matrix({outputs, inputs, sizes_.format, true, gated, 0, panels});
  }

  // The own columns make the round trip too, as they do to another rank.
  void gather(const Activations& x) {
    const std::vector<std::byte> sent = trial_.exported(own(x));
    trial_.note(sent);
    const Activations others = trial_.inputs(x.rows, x.columns, sizes_.format);
    backend_.import_activations(x, trial_.exported(others));
    backend_.import_activations(own(x), sent);
    trial_.note(x);
  }

  Trial& trial_;
  Backend& backend_;
  const ShareCase& sizes_;
  Activations x_;
  Tensor out_;
};

}  // namespace

Scenario share_scenario(const ShareCase& sizes) {
  return {fmt::format("a rank's share of {} x {} in {}", sizes.inner_size, sizes.hidden_size,
                      format_name(sizes.format)),
          [=](Trial& trial) {
            ShareTrial share(trial, sizes);
            share.run_mlp();
            share.run_experts();
          }};
}

}  // namespace tandem
