#pragma once

// Handles to numbers. None of them owns its memory.

#include <cstddef>
#include <span>
#include <type_traits>

#include "base/arena.h"
#include "ops/address.h"
#include "ops/layout.h"

namespace tandem {

template <typename Pointer>
struct FloatRows {
  Pointer data{};
  int rows = 0;
  int columns = 0;
  std::size_t stride = 0;

  // An odd number of cache lines keeps a column of the tensor out of a single cache set.
  static std::size_t stride_for(int columns) { return round_up(columns, 16) | 16; }
  static FloatRows allocate(Arena& arena, int rows, int columns)
    requires std::is_pointer_v<Pointer>
  {
    const std::size_t stride = stride_for(columns);
    return {arena.allocate<float>(rows * stride).data(), rows, columns, stride};
  }

  std::span<float> row(int index) const
    requires std::is_pointer_v<Pointer>
  {
    return {data + index * stride, static_cast<std::size_t>(columns)};
  }
  FloatRows slice_rows(int first, int count) const {
    return {data + first * stride, count, columns, stride};
  }
  FloatRows first_rows(int count) const { return slice_rows(0, count); }
  FloatRows slice_columns(int first, int count) const {
    return {data + first, rows, count, stride};
  }
};

// Rows of floats in a back end's memory.
using Tensor = FloatRows<Address<float>>;
// The same where the processor can read them.
using HostTensor = FloatRows<float*>;

// Weights that are no matrix, in a back end's memory.
struct Vector {
  Address<const float> data;
  int size = 0;

  // To be read as any row.
  Tensor in_every_row() const { return {{data.value}, 0, size, 0}; }
};

// Without an epsilon, it leaves a row as it is.
struct RmsNorm {
  Vector weights;  // may be left out
  float epsilon = 0;
};

// A norm of each run of `size` columns by itself.
struct HeadNorm {
  int size = 0;
  RmsNorm norm;  // its weights are for one head, or for all side by side
  // Unless 0, a head is only shortened to this length, if it is longer: by limit / (length +
  // epsilon).
  float length_limit = 0;
};

// Rows that are rounded or quantized to be multiplied by a matrix, in a back end's memory.
struct Activations {
  Address<std::byte> data;
  int rows = 0;
  int columns = 0;
  ActivationFormat format = ActivationFormat::kF32;
  std::size_t stride = 0;

  Activations first_rows(int count) const { return {data, count, columns, format, stride}; }

  // On their way between ranks they lie row by row, and a quantized group is only its values and
  // its scale.
  std::size_t exported_row_bytes() const {
    const bool quantized = format == ActivationFormat::kInt8;
    return divide_up(columns, kGroup) *
           (quantized ? kExportedInt8Bytes : input_group_bytes(format));
  }

  // The rest holds where they lie row by row, as they do on the CPU.

  static std::size_t row_bytes(int columns, ActivationFormat format) {
    return divide_up(columns, kGroup) * input_group_bytes(format);
  }

  Address<std::byte> group(int row, int index) const {
    return data + (row * stride + index * input_group_bytes(format));
  }
  Activations slice_rows(int first, int count) const {
    return {group(first, 0), count, columns, format, stride};
  }
  // One of a row's parts of `size` values, each of which starts a group.
  Activations part(int index, int size) const {
    return {group(0, index * divide_up(size, kGroup)), rows, size, format, stride};
  }
};

}  // namespace tandem
