#pragma once

#include "model/layers/projection.h"

namespace tandem {

// A row with several residual streams. Behind them lie what a branch reads of them, and the weight
// with which its output goes to each.
struct Streams {
  int count = 0;
  int size = 0;

  int width() const { return count * size; }
  int row_size() const { return width() + size + count; }
  Tensor all(const Tensor& row) const { return row.slice_columns(0, width()); }
  Tensor one(const Tensor& row, int index) const { return row.slice_columns(index * size, size); }
  Tensor mix(const Tensor& row) const { return one(row, count); }
  Tensor weights(const Tensor& row) const { return row.slice_columns(width() + size, count); }
};

// The gates between such streams and one branch, which also take the place of its norm.
class HyperConnection {
 public:
  struct Spec {
    Streams streams;
    int rank = 0;
    NormSpec norm;
  };

  // `kit` is its own. The one before the head only reads.
  HyperConnection(const LayerKit& kit, const Spec& spec, bool writes = true);

  Input read(const Tensor& row, StepContext& step) const;
  void write(const Tensor& row, const Branch& branch, StepContext& step) const;

 private:
  Streams streams_;
  RmsNorm norm_;
  Projection down_;
  Projection up_;

  Tensor normalized_;
  Activations input_;
  Tensor reduced_;  // and then the logits of the weights
  Activations reduced_input_;
  Tensor gates_;
  Tensor output_;
};

}  // namespace tandem
