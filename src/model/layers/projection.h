#pragma once

#include <string>
#include <vector>

#include "model/layers/norm.h"
#include "ops/tensor_views.h"

namespace tandem {

struct LinearSpec {
  std::string name;
  int outputs = 0;
  bool bias = false;
  LinearRole role = LinearRole::kUsual;
  // Unless empty, it is only these rows of a stored linear with `stored_outputs`.
  std::vector<RowRuns> rows;
  int stored_outputs = 0;
  bool transposed = false;  // stored as [inputs][outputs]
  std::string tensor;       // if its weight is not NAME.weight, although adapters call it NAME
  std::string apart;        // what those rows are called where GGUF stores them by themselves

  // `count` of the outputs of a stored linear.
  static LinearSpec part_of(LinearSpec whole, int first, int count, std::string apart = "") {
    whole.apart = std::move(apart);
    whole.rows = {{first, count}};
    whole.stored_outputs = std::exchange(whole.outputs, count);
    return whole;
  }
};

StoredLinear find_linear(const WeightLoader& weights, const LinearSpec& linear, int inputs,
                         TensorViews& views);

// Linears that read the same input, as one matrix, under each row's adapter.
//
// In a tensor-parallel group each member holds some of the outputs, and gathers the others after
// each product. So a module needs to know nothing of that, unless it wants to gather less.
class Projection {
 public:
  // With `own_outputs`, which are whole panels, it has only those and gathers nothing.
  Projection(const LayerKit& kit, int inputs, const std::vector<LinearSpec>& linears,
             StoredMatrix::Layout layout = StoredMatrix::kStacked, const InputHints& hints = {},
             Basis basis = Basis::kPlain, std::span<const Interval> own_outputs = {});

  int outputs() const { return outputs_; }
  void operator()(const Activations& x, const Epilogue& epilogue, StepContext& step) const;
  // Returns as many of `room`'s rows as it has written.
  Tensor into(const Tensor& room, const Activations& x, StepContext& step) const {
    (*this)(x, Store{room}, step);
    return room.first_rows(x.rows);
  }

 private:
  // Returns the panels that are this member's, or none for all.
  std::vector<int> split_among(const TensorShare& share, const StoredMatrix& source,
                               std::span<const Interval> own_outputs);
  void multiply(const Activations& x, const Epilogue& epilogue, StepContext& step) const;

  int outputs_ = 0;
  Split split_;  // of what the epilogue writes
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
      : OutputProjection(kit, LinearSpec{name, kit.hidden_size, bias}, inputs, hints) {}
  OutputProjection(const LayerKit& kit, const LinearSpec& linear, int inputs,
                   const InputHints& hints = {})
      : projection_(kit, inputs, {linear}, StoredMatrix::kStacked, hints),
        input_(kit.activations("branch", inputs)) {}

  // The module fills this, and then returns the branch.
  Activations input(const StepContext& step) const { return step.rows_of(input_); }
  Branch branch() const { return {this}; }
  // The same, where each member of a tensor-parallel group fills only its own columns.
  Activations input(const Split& split, StepContext& step) const {
    return step.columns().own(input(step), split);
  }
  Branch branch(const Split& split, StepContext& step) const {
    step.columns().gather(input(step), split);
    return branch();
  }
  // Both at once, from floats.
  Branch operator()(const Tensor& x, StepContext& step) const {
    Input{x}.into(input_, step);
    return branch();
  }

  void finish(StepContext& step, const Store& store) const override {
    projection_(input(step), store, step);
  }

 private:
  Projection projection_;
  Activations input_;
};

}  // namespace tandem
