#pragma once

#include "backends/cuda/products.h"
#include "ops/experts.h"

namespace tandem::cuda {

// Runs each row through the experts that it chooses, with the memory that this takes. The device
// routes the rows and groups them by expert, so the launches depend only on how many there are.
class ExpertMixer {
 public:
  ExpertMixer(Queue& queue, DeviceArena& arena, Products& products, const ExpertShape& shape,
              int max_rows);

  void run(const ExpertInputs& inputs, const ExpertLayer& layer, const Store& store);
  // As Backend::activate_experts and Backend::mix_experts.
  void activate(const ExpertInputs& inputs, const ExpertLayer& layer, const Activations& activated);
  void mix(const ExpertInputs& inputs, const ExpertLayer& layer, const Activations& activated,
           const Store& store);

 private:
  // As GatherInputsJob.
  void copy_slots(const Activations& x, const Activations& by_slot, int per_row, bool reverses);
  void run_gate_ups(const ExpertInputs& inputs, const ExpertLayer& layer);
  void run_downs(const ExpertInputs& inputs, const ExpertLayer& layer, const Store& store);
  int most_products(int rows, int tile_rows) const;
  // Each expert's slots start a strip.
  int most_slots(int rows) const { return most_products(rows, kStripRows) * kStripRows; }

  Queue& queue_;
  Products& products_;
  Routing routing_;
  ExpertChoice* choices_;  // row by row
  int* slots_;             // each choice's row in the three below
  Activations inputs_;
  Activations activated_;
  Rows outputs_;
  Product* gate_ups_;
  Product* downs_;
  int tile_ = 0;  // for which those two were last written
  std::vector<ExpertWeights> weights_;
};

}  // namespace tandem::cuda
