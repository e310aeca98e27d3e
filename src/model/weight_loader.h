#pragma once

#include <span>
#include <string>

#include "checkpoint/adapter.h"
#include "checkpoint/tensor_source.h"
#include "ops/backend.h"

namespace tandem {

// Takes the tensors of one module, such as "model.layers.3.mlp", and hands them to a back end.
class WeightLoader {
 public:
  // Without `tensors`, whatever is asked for has its shape and no values. That is for counting.
  WeightLoader(TensorSource* tensors, std::span<Adapter> adapters, Backend& backend,
               WeightFormat format)
      : tensors_(tensors), adapters_(adapters), backend_(backend), format_(format) {}

  WeightLoader module(const std::string& name) const;
  WeightLoader at(WeightFormat format) const;
  WeightLoader on(Backend& other) const;
  WeightFormat format() const { return format_; }
  bool has(const std::string& name) const;
  bool has_module(const std::string& name) const;
  // `name` if the checkpoint has such a module, and otherwise `usual`.
  std::string spelled(const std::string& name, const std::string& usual) const {
    return has_module(name) ? name : usual;
  }

  StoredTensor tensor(const std::string& name, const TensorSource::Shape& shape) const;
  std::vector<StoredTensor> stacked(const std::string& name, int count, int rows,
                                    int columns) const;
  StoredLinear linear(const std::string& name, int outputs, int inputs, bool bias = false) const;
  int adapters() const { return static_cast<int>(adapters_.size()); }
  std::optional<StoredLowRank> low_rank(int adapter, const std::string& name, int outputs,
                                        int inputs) const;

  Matrix pack(const StoredMatrix& stored) const { return backend_.pack(stored, format_); }
  Matrix pack_one(const StoredLinear& linear) const { return pack({{&linear, 1}}); }
  Vector load(const StoredVector& stored) const { return backend_.load(stored); }
  Vector vector(const std::string& name, int size) const { return load({tensor(name, {size})}); }

 private:
  TensorSource* tensors_;
  std::span<Adapter> adapters_;
  Backend& backend_;
  WeightFormat format_;
  std::string prefix_;
};

}  // namespace tandem
