#pragma once

#include <memory>
#include <vector>

#include "base/stored_tensor.h"
#include "ops/encoded_tensor.h"

namespace tandem {

// Some of a matrix's rows: runs of `length`, the first from `first` on, and then every `period`.
struct RowRuns {
  int first = 0;
  int length = 0;
  int period = 0;
  int runs = 1;

  int rows() const { return length * runs; }
};

// Shows stored tensors in the order that a module needs, without reading them. A view is valid
// while this and its source are.
class TensorViews {
 public:
  TensorViews();
  TensorViews(TensorViews&&) noexcept;
  ~TensorViews();

  // Quantized levels are kept.
  StoredTensor rows_of(const StoredTensor& source, const std::vector<RowRuns>& picked);
  StoredTensor columns_of(const StoredTensor& source, const std::vector<RowRuns>& picked);
  StoredTensor transposed(const StoredTensor& source);
  // The parts' rows one after another. It is only for looking rows up.
  StoredTensor joined(std::vector<StoredTensor> parts);

 private:
  StoredTensor keep(const StoredTensor& source, int rows, int columns,
                    std::unique_ptr<EncodedTensor> values);

  std::vector<std::unique_ptr<EncodedTensor>> views_;
};

}  // namespace tandem
