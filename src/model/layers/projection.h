#pragma once

#include <string>
#include <vector>

#include "model/layers/norm.h"

namespace tandem {

struct LinearSpec {
  std::string name;
  int outputs = 0;
  bool bias = false;
  LinearRole role = LinearRole::kUsual;
};

// Linears that read the same input, as one matrix, under each row's adapter.
class Projection {
 public:
  Projection(const LayerKit& kit, int inputs, const std::vector<LinearSpec>& linears,
             StoredMatrix::Layout layout = StoredMatrix::kStacked, const InputHints& hints = {},
             Basis basis = Basis::kPlain);

  int outputs() const { return matrix_.outputs; }
  void operator()(const Activations& x, const Epilogue& epilogue, StepContext& step) const;
  // Returns as many of `room`'s rows as it has written.
  Tensor into(const Tensor& room, const Activations& x, StepContext& step) const {
    (*this)(x, Store{room}, step);
    return room.first_rows(x.rows);
  }

 private:
  Matrix matrix_;
  Vector input_order_;  // empty unless the file has its inputs in another order
  Activations reordered_;
  std::vector<std::vector<LowRank>> by_adapter_;
  Activations reduced_;
};

// The linear with which a module ends, from its own width to the residual stream's.
class OutputProjection final : public BranchEnd {
 public:
  OutputProjection(const LayerKit& kit, const std::string& name, int inputs, bool bias,
                   const InputHints& hints = {})
      : projection_(kit, inputs, {{name, kit.hidden_size, bias}}, StoredMatrix::kStacked, hints),
        input_(kit.activations("branch", inputs)) {}

  // The module fills this, and then returns the branch.
  Activations input(const StepContext& step) const { return step.rows_of(input_); }
  Branch branch() const { return {this}; }

  void finish(StepContext& step, const Store& store) const override {
    projection_(input(step), store, step);
  }

 private:
  Projection projection_;
  Activations input_;
};

}  // namespace tandem
