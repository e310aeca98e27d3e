#pragma once

// The parts of a Gated DeltaNet that lie between its matrix products.

#include <span>

#include "kernels/cpu.h"
#include "kernels/recurrent_state.h"
#include "kernels/rows.h"
#include "kernels/tensor.h"

namespace tandem {

struct DeltaLayer {
  DeltaShape shape;
  RecurrentStates states;
  std::span<const float> filters;    // [taps][channels]
  std::span<const float> log_rates;  // of each value head's decay
  std::span<const float> step_biases;
};

// What a step does to recurrent states. Runs take effect in order.
struct StateChanges {
  std::span<const StateRun> runs;
  std::span<const StateId>
      snapshots;  // for each row, where the state after it is copied, if at all
};

// Convolves each row's `channels`, runs the recurrence, and leaves the outputs in the values'
// place. A row of `gates` has a logit of the strength for each value head, then one of the decay;
// it is overwritten.
void run_delta_rule(Cpu& cpu, const DeltaLayer& layer, const StateChanges& changes,
                    const Tensor& channels, const Tensor& gates);

// out = rms_norm(x) * silu(gates), head by head. Overwrites `x`.
void normalize_gated(Cpu& cpu, const Tensor& x, const RmsNorm& norm, const Tensor& gates,
                     const Operand& out);

}  // namespace tandem
