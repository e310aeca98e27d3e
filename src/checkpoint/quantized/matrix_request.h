#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/safetensors.h"
#include "ops/encoded_tensor.h"

namespace tandem {

// The tensor `leaf` in the module whose weight is `name`. Empty unless that ends in ".weight".
std::string beside_weight(const std::string& name, std::string_view leaf);

// A matrix that the model asks for. It may be one of several that are stacked in each tensor.
struct MatrixRequest {
  using Shape = TensorSource::Shape;

  Safetensors& tensors;
  std::string name;  // such as model.layers.0.mlp.up_proj.weight
  int rows = 0;
  int columns = 0;
  std::optional<int> stack_size;
  int index = 0;  // in the stack
  mutable std::vector<EncodedTensor::Origin> taken;

  // Of this matrix's part of a tensor.
  Shape shape_of(const std::string& tensor) const;
  // This matrix's part of a tensor. Throws unless it has that shape, and one of the types.
  RawTensor take(const std::string& tensor, std::initializer_list<std::string_view> types,
                 Shape shape) const;
  // The same for `count` values, as a column, a vector or a lone scalar.
  RawTensor take_list(const std::string& tensor, std::initializer_list<std::string_view> types,
                      int count) const;
  // Each input's group, or nothing if the file does not say.
  std::vector<int> take_input_groups(const std::string& tensor, int groups) const;
  // Knowingly leaves the tensor out, if it holds nothing but zeros.
  void skip_if_blank(const std::string& tensor) const;
};

}  // namespace tandem
