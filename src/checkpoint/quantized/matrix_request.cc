#include "checkpoint/quantized/matrix_request.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace tandem {

std::string beside_weight(const std::string& name, std::string_view leaf) {
  if (!name.ends_with(".weight")) return {};
  return name.substr(0, name.rfind('.') + 1).append(leaf);
}

MatrixRequest::Shape MatrixRequest::shape_of(const std::string& tensor) const {
  Shape shape = tensors.shape_of(tensor);
  if (stack_size && !shape.empty()) shape.erase(shape.begin());
  return shape;
}

RawTensor MatrixRequest::take(const std::string& tensor,
                              std::initializer_list<std::string_view> types, Shape shape) const {
  if (stack_size) shape.insert(shape.begin(), *stack_size);
  RawTensor raw = tensors.take_raw(tensor, types, shape);
  const std::size_t size = raw.bytes.size() / stack_size.value_or(1);
  raw.bytes = raw.bytes.subspan(index * size, size);
  taken.push_back({raw.file, raw.bytes.data()});
  return raw;
}

RawTensor MatrixRequest::take_list(const std::string& tensor,
                                   std::initializer_list<std::string_view> types, int count) const {
  const Shape found = shape_of(tensor);
  const bool fits = found == Shape{count, 1} || (found.empty() && count == 1);
  return take(tensor, types, fits ? found : Shape{count});
}

std::vector<int> MatrixRequest::take_input_groups(const std::string& tensor, int groups) const {
  if (!tensors.contains(tensor)) return {};
  const RawTensor raw = take(tensor, {"I32"}, {columns});
  std::vector<int> found(columns);
  std::memcpy(found.data(), raw.bytes.data(), raw.bytes.size());
  // That is how compressed-tensors leaves a list that it never filled.
  if (std::ranges::all_of(found, [](int group) { return group == -1; })) return {};
  if (std::ranges::any_of(found, [&](int group) { return group < 0 || group >= groups; })) {
    fail("tensor {} names a group beyond the {} that have scales. Download the checkpoint again",
         tensor, groups);
  }
  return found;
}

void MatrixRequest::skip_if_blank(const std::string& tensor) const {
  const auto is_zero = [](std::byte each) { return each == std::byte{0}; };
  if (std::ranges::all_of(tensors.bytes_of(tensor), is_zero)) tensors.skip_one(tensor);
}

}  // namespace tandem
