#pragma once

#include <string>
#include <vector>

#include "kernels/linear.h"
#include "model/layers/block.h"

namespace tandem {

struct LinearSpec {
  std::string name;
  int outputs = 0;
  bool bias = false;
};

// Every adapter's updates to one matrix.
class Adaptation {
 public:
  enum class Layout { kInSequence, kAlternating };

  Adaptation(const BlockKit& kit, int inputs, std::span<const LinearSpec> linears, Layout layout);

  Updates prepare(const Operand& x, StepContext& step) const;

 private:
  std::vector<std::vector<LowRank>> by_adapter_;
  Operand reduced_;
};

// Linears that read the same input, as one matrix, under each row's adapter.
class Projection {
 public:
  Projection(const BlockKit& kit, int inputs, const std::vector<LinearSpec>& linears);

  int outputs() const { return matrix_.outputs; }
  // Returns as many of `room`'s rows as it has written.
  Tensor operator()(const Operand& x, const Tensor& room, StepContext& step,
                    const Sequel* sequel = nullptr) const;
  void add_to(const Tensor& out, const Operand& x, StepContext& step) const;

 private:
  Matrix matrix_;
  Adaptation adaptation_;
};

// silu(gate_proj(x)) * up_proj(x)
class GatedProjection {
 public:
  GatedProjection(const BlockKit& kit, int inputs, int outputs, bool bias);

  Operand operator()(const Operand& x, StepContext& step) const;

 private:
  GatedMatrix matrix_;
  Adaptation adaptation_;
  Operand activated_;
};

}  // namespace tandem
