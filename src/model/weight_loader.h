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

  // With an empty name, this one itself.
  WeightLoader module(const std::string& name) const;
  WeightLoader parent() const;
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
  // Empty if there is no such tensor, or when counting.
  TensorSource::Shape shape_of(const std::string& name) const;
  // For small tensors that a module has to work on as it loads: their columns one after another.
  std::vector<float> values(const std::string& name, const TensorSource::Shape& shape) const;
  // Only if it has() them.
  std::vector<std::int64_t> integers(const std::string& name, int count) const {
    return tensors_->take_integers(prefix_ + name, count);
  }
  StoredLinear linear(const std::string& name, int outputs, int inputs, bool bias = false) const;
  int adapters() const { return static_cast<int>(adapters_.size()); }
  std::optional<StoredLowRank> low_rank(int adapter, const std::string& name, int outputs,
                                        int inputs) const;

  Matrix pack(const StoredMatrix& stored) const { return backend_.pack(stored, format_); }
  Matrix pack_one(const StoredLinear& linear) const { return pack({{&linear, 1}}); }
  Vector load(const StoredVector& stored) const { return backend_.load(stored); }
  Vector load_values(std::span<const float> values) const {
    return load({stored_floats(values, 1, static_cast<int>(values.size()))});
  }
  Vector vector(const std::string& name, int size) const { return load({tensor(name, {size})}); }

 private:
  TensorSource* tensors_;
  std::span<Adapter> adapters_;
  Backend& backend_;
  WeightFormat format_;
  std::string prefix_;
};

}  // namespace tandem
