#pragma once

#include <span>
#include <vector>

#include "kernels/linear.h"
#include "kernels/routing.h"

namespace tandem {

struct Expert {
  GatedMatrix gate_up;
  Matrix down;
};

struct ExpertLayer {
  std::vector<Expert> experts;
  std::span<const float> bias;  // see route()
};

// Runs each row through the experts that it chooses, with the memory that this takes. Rows are
// grouped by expert, so that each expert's weights are read once.
class ExpertMixer {
 public:
  ExpertMixer(Cpu& cpu, Arena& arena, const Routing& routing, int hidden_size, int expert_size,
              Precision precision, int max_rows);

  // Adds the experts' weighted outputs to `hidden` in the order of their indices, and then
  // `shared`, unless that has no rows. If `logits` has one column more than there are experts,
  // `shared` is weighted by that column's sigmoid.
  void add_to(const Tensor& hidden, const Operand& x, const Tensor& logits,
              const ExpertLayer& layer, const Tensor& shared);

 private:
  void group_rows(int rows, const ExpertLayer& layer);
  void mix_row(const Tensor& hidden, int row, const Tensor& logits, const Tensor& shared) const;

  Cpu& cpu_;
  Routing routing_;
  Tensor routing_scratch_;
  std::span<ExpertChoice> choices_;  // row by row
  std::span<int> slots_;             // each choice's row in the three below
  Operand inputs_;
  Operand activated_;
  Tensor outputs_;
  std::span<int> next_slots_;  // for each expert
  std::vector<GatedProduct> gate_ups_;
  std::vector<Product> downs_;
};

}  // namespace tandem
