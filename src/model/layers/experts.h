#pragma once

#include <optional>

#include "model/layers/gated_mlp.h"
#include "model/layers/host_experts.h"

namespace tandem {

// A mixture of experts (MoE): a router picks a few gated MLPs for each row.
class Experts final : public BranchEnd {
 public:
  // Within the module, which is `block_sparse_moe` or `mlp`. A checkpoint may instead have a module
  // for each expert, under `experts`.
  struct Names {
    std::string router = "gate";
    std::string gate_up = "experts.gate_up_proj";  // [experts][gate, then up][hidden]
    std::string down = "experts.down_proj";        // [experts][hidden][size]
  };

  struct Spec {
    using Module = Experts;

    Routing routing;
    int size = 0;         // of each one's MLP
    bool biased = false;  // the router has a bias that sways its choice
    int shared_size = 0;  // of an MLP that every row passes
    bool shared_bias = false;
    bool shared_gate = false;
    Names names;
  };

  // `kit` is that of the module that holds this one.
  Experts(const LayerKit& kit, const Spec& spec);

  Branch operator()(const Input& input, StepContext& step) const;
  void finish(StepContext& step, const Store& store) const override;

 private:
  Projection router_;
  ExpertLayer layer_;
  std::optional<GatedMlp> shared_;

  std::optional<HostExperts> on_host_;
  Activations input_;
  Activations exact_input_;
  Tensor logits_;
  Tensor shared_output_;
  Scratch scratch_;
};

}  // namespace tandem
