#pragma once

#include <cstddef>
#include <span>

#include "base/arena.h"
#include "kernels/layout.h"

namespace tandem {

// A handle to rows of floats.
struct Tensor {
  float* data = nullptr;
  int rows = 0;
  int columns = 0;
  std::size_t stride = 0;

  static Tensor allocate(Arena& arena, int rows, int columns) {
    // An odd number of cache lines keeps a column of the tensor out of a single cache set.
    const auto stride = static_cast<std::size_t>(round_up(columns, 16) | 16);
    return {arena.allocate<float>(rows * stride).data(), rows, columns, stride};
  }

  std::span<float> row(int index) const {
    return {data + index * stride, static_cast<std::size_t>(columns)};
  }
  Tensor slice_rows(int first, int count) const {
    return {data + first * stride, count, columns, stride};
  }
  Tensor first_rows(int count) const { return slice_rows(0, count); }
  Tensor slice_columns(int first, int count) const { return {data + first, rows, count, stride}; }
};

// A handle to rows of activations, rounded or quantized for matrices of one precision.
struct Operand {
  std::byte* data = nullptr;
  int rows = 0;
  int columns = 0;
  Precision precision = Precision::kF32;
  std::size_t stride = 0;

  static std::size_t row_bytes(int columns, Precision precision) {
    return divide_up(columns, kGroup) * input_group_bytes(precision);
  }
  static Operand allocate(Arena& arena, int rows, int columns, Precision precision) {
    const std::size_t stride = row_bytes(columns, precision);
    return {arena.allocate<std::byte>(rows * stride).data(), rows, columns, precision, stride};
  }

  std::byte* group(int row, int index) const {
    return data + row * stride + index * input_group_bytes(precision);
  }
  Operand slice_rows(int first, int count) const {
    return {group(first, 0), count, columns, precision, stride};
  }
  Operand first_rows(int count) const { return slice_rows(0, count); }
  // One of a row's parts of `size` values, each of which starts a group.
  Operand part(int index, int size) const {
    return {group(0, index * divide_up(size, kGroup)), rows, size, precision, stride};
  }
};

}  // namespace tandem
