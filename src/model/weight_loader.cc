#include "model/weight_loader.h"

namespace tandem {

WeightLoader WeightLoader::module(const std::string& name) const {
  WeightLoader inner = *this;
  inner.prefix_ += name + ".";
  return inner;
}

StoredLinear WeightLoader::linear(const std::string& name, int outputs, int inputs,
                                  bool bias) const {
  StoredLinear linear{tensors_.take(prefix_ + name + ".weight", {outputs, inputs})};
  if (bias) linear.bias = tensors_.take(prefix_ + name + ".bias", {outputs});
  return linear;
}

Matrix WeightLoader::pack(std::initializer_list<StoredLinear> parts) const {
  return pack_matrix(cpu_, arena_, parts, precision_);
}

GatedMatrix WeightLoader::pack_gated(const StoredLinear& gate, const StoredLinear& up) const {
  return pack_gated_matrix(cpu_, arena_, gate, up, precision_);
}

RmsNorm WeightLoader::norm(const std::string& name, int size, float epsilon) const {
  return {read_vector(arena_, tensors_.take(prefix_ + name + ".weight", {size})), epsilon};
}

}  // namespace tandem
