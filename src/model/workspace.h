#pragma once

#include <map>
#include <string>
#include <tuple>

#include "ops/backend.h"

namespace tandem {

// The memory that modules work in. They ask for it as they load, and run one at a time, so all that
// ask for the same thing share it. It has room for a step's most rows.
class Workspace {
 public:
  Workspace(Backend& backend, int max_rows) : backend_(backend), max_rows_(max_rows) {}

  Backend& backend() const { return backend_; }
  int max_rows() const { return max_rows_; }

  Tensor tensor(const std::string& use, int columns);
  // For matrices of this format, with `per_row` rows for each of the step's.
  Activations activations(const std::string& use, int columns, WeightFormat weights,
                          int per_row = 1);
  Scratch reserve(const auto& shape) { return backend_.reserve(shape, max_rows_); }

 private:
  Backend& backend_;
  int max_rows_;
  std::map<std::tuple<std::string, int>, Tensor> tensors_;
  std::map<std::tuple<std::string, int, ActivationFormat, int>, Activations> activations_;
};

}  // namespace tandem
