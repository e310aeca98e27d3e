#include "model/weight_loader.h"

#include "kernels/stored_values.h"

namespace tandem {

WeightLoader WeightLoader::module(const std::string& name) const {
  WeightLoader inner = *this;
  inner.prefix_ += name + ".";
  return inner;
}

WeightLoader WeightLoader::at(Precision precision) const {
  WeightLoader other = *this;
  other.precision_ = precision;
  return other;
}

std::string WeightLoader::spelled(const std::string& name, const std::string& usual) const {
  return tensors_.contains_prefix(prefix_ + name + ".") ? name : usual;
}

StoredTensor WeightLoader::tensor(const std::string& name, const Safetensors::Shape& shape) const {
  return tensors_.take(prefix_ + name, shape);
}

std::vector<StoredTensor> WeightLoader::stacked(const std::string& name, int count, int rows,
                                                int columns) const {
  return tensors_.take_stacked(prefix_ + name, count, rows, columns);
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

Matrix WeightLoader::pack(std::span<const StoredLinear> parts, int blank_outputs) const {
  return pack_matrix(cpu_, arena_, parts, precision_, blank_outputs);
}

GatedMatrix WeightLoader::pack_gated(const StoredLinear& gate, const StoredLinear& up) const {
  return pack_gated_matrix(cpu_, arena_, gate, up, precision_);
}

Matrix WeightLoader::pack_rows(const StoredTensor& tensor, std::span<const int> rows) const {
  return pack_matrix_rows(cpu_, arena_, tensor, rows, precision_);
}

Matrix WeightLoader::pack_transposed(const StoredTensor& tensor) const {
  return pack_transposed_matrix(cpu_, arena_, tensor, precision_);
}

std::span<const float> WeightLoader::vector(const std::string& name, int size) const {
  return read_vector(arena_, tensor(name, {size}));
}

std::span<const float> WeightLoader::transposed(const StoredTensor& tensor) const {
  const auto values =
      arena_.allocate<float>(static_cast<std::size_t>(tensor.rows) * tensor.columns);
  read_transposed(tensor, values);
  return values;
}

RmsNorm WeightLoader::norm(const std::string& name, int size, float epsilon, float offset) const {
  return {read_vector(arena_, tensor(name + ".weight", {size}), offset), epsilon};
}

}  // namespace tandem
