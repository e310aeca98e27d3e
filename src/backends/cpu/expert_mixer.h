#pragma once

#include <span>
#include <vector>

#include "backends/cpu/linear.h"
#include "ops/experts.h"

namespace tandem {

// Runs each row through the experts that it chooses, with the memory that this takes. Rows are
// grouped by expert, so that each expert's weights are read once.
class ExpertMixer {
 public:
  ExpertMixer(Cpu& cpu, Arena& arena, const ExpertShape& shape, int max_rows);

  void run(const ExpertInputs& inputs, const ExpertLayer& layer, const Store& store);
  // As Backend::activate_experts and Backend::mix_experts.
  void activate(const ExpertInputs& inputs, const ExpertLayer& layer, const Activations& activated);
  void mix(const ExpertInputs& inputs, const Activations& activated, const Store& store);

 private:
  void run_gate_ups(const ExpertInputs& inputs, const ExpertLayer& layer);
  void run_downs(const ExpertInputs& inputs, const Store& store);
  void group_rows(int rows, const ExpertLayer& layer);
  void mix_row(int row, const ExpertInputs& inputs, const Store& store) const;

  Cpu& cpu_;
  Routing routing_;
  HostTensor routing_scratch_;
  std::span<ExpertChoice> choices_;  // row by row
  std::span<int> slots_;             // each choice's row in the three below
  Activations inputs_;
  Activations activated_;
  HostTensor outputs_;
  std::span<int> next_slots_;  // for each expert
  std::vector<GatedProduct> gate_ups_;
  std::vector<Product> downs_;
};

}  // namespace tandem
