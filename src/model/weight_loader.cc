#include "model/weight_loader.h"

#include <functional>
#include <numeric>

#include "ops/stored_values.h"

namespace tandem {

WeightLoader WeightLoader::module(const std::string& name) const {
  WeightLoader inner = *this;
  if (!name.empty()) inner.prefix_ += name + ".";
  return inner;
}

WeightLoader WeightLoader::parent() const {
  WeightLoader outer = *this;
  outer.prefix_.resize(prefix_.rfind('.', prefix_.size() - 2) + 1);
  return outer;
}

WeightLoader WeightLoader::at(WeightFormat format) const {
  WeightLoader other = *this;
  other.format_ = format;
  return other;
}

WeightLoader WeightLoader::on(Backend& other) const {
  WeightLoader loader(tensors_, adapters_, other, format_);
  loader.prefix_ = prefix_;
  return loader;
}

bool WeightLoader::has(const std::string& name) const {
  return tensors_ != nullptr && tensors_->contains(prefix_ + name);
}

bool WeightLoader::has_module(const std::string& name) const {
  return tensors_ != nullptr && tensors_->contains_prefix(prefix_ + name + ".");
}

StoredTensor WeightLoader::tensor(const std::string& name, const TensorSource::Shape& shape) const {
  if (tensors_ != nullptr) return tensors_->take(prefix_ + name, shape);
  return {.rows = std::reduce(shape.begin(), shape.end() - 1, 1, std::multiplies<int>()),
          .columns = static_cast<int>(shape.back())};
}

std::vector<StoredTensor> WeightLoader::stacked(const std::string& name, int count, int rows,
                                                int columns) const {
  if (tensors_ != nullptr) return tensors_->take_stacked(prefix_ + name, count, rows, columns);
  std::vector shapes(count, tensor(name, {rows, columns}));
  return shapes;
}

TensorSource::Shape WeightLoader::shape_of(const std::string& name) const {
  return tensors_ != nullptr ? tensors_->shape_of(prefix_ + name) : TensorSource::Shape();
}

std::vector<float> WeightLoader::values(const std::string& name,
                                        const TensorSource::Shape& shape) const {
  const StoredTensor stored = tensor(name, shape);
  std::vector<float> all(std::size_t{1} * stored.rows * stored.columns);
  if (tensors_ != nullptr) read_transposed(stored, all);
  return all;
}

StoredLinear WeightLoader::linear(const std::string& name, int outputs, int inputs,
                                  bool bias) const {
  StoredLinear linear{tensor(name + ".weight", {outputs, inputs})};
  if (bias) linear.bias = tensor(name + ".bias", {outputs});
  return linear;
}

std::optional<StoredLowRank> WeightLoader::low_rank(int adapter, const std::string& name,
                                                    int outputs, int inputs) const {
  return adapters_[adapter].take(prefix_ + name, outputs, inputs);
}

}  // namespace tandem
