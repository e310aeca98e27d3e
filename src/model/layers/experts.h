#pragma once

#include <optional>

#include "model/layers/gated_mlp.h"
#include "model/layers/host_experts.h"

namespace tandem {

// A mixture of experts (MoE): a router picks a few gated MLPs for each row.
class Experts final : public BranchEnd {
 public:
  // A checkpoint may instead have a module for each expert, under `experts`.
  struct Names {
    std::string router = "gate";
    std::string gate_up = "experts.gate_up_proj";  // [experts][gate, then up][hidden]
    std::string down = "experts.down_proj";        // [experts][hidden][size]
    std::optional<std::string> module;  // that holds all these, if not `block_sparse_moe` or `mlp`
    std::string choice_bias = "e_score_correction_bias";  // within the router
    std::string output_scales;                            // of each expert, if there are any
  };

  struct Spec {
    using Module = Experts;

    Routing routing;
    int size = 0;         // of each one's MLP
    bool biased = false;  // the router has a bias that sways its choice
    // An MLP that every row passes. Without a name, it lies among the experts.
    std::optional<GatedMlp::Spec> shared;
    bool shared_gate = false;
    Names names;
    Gating gating;
    bool linear_biases = false;  // on the router's linear, and on the experts'
    bool interleaved = false;    // in `gate_up`, each of the gate's outputs precedes one of up's
    bool transposed = false;     // both matrices are stored so, unless they are quantized
    float logit_scale = 1;
  };

  // `kit` is that of the module that holds this one.
  Experts(const LayerKit& kit, const Spec& spec);

  Branch operator()(const Input& input, StepContext& step) const {
    return (*this)(input, input, step);
  }
  Branch operator()(const Input& input, const Input& routed_by, StepContext& step) const;
  void finish(StepContext& step, const Store& store) const override;

 private:
  float logit_scale_;
  Projection router_;
  // Every member of a tensor-parallel group has some outputs of every expert, so each has the same
  // work whichever are chosen.
  Split activated_columns_;
  Split outputs_;
  ExpertLayer layer_;
  std::optional<GatedMlp> shared_;

  std::optional<HostExperts> on_host_;
  Activations input_;
  Activations exact_input_;
  Tensor logits_;
  Tensor shared_output_;
  Scratch scratch_;
  int per_row_;
  Activations activated_;  // only if the experts are split
};

}  // namespace tandem
