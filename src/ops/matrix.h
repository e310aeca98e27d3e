#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/stored_tensor.h"
#include "ops/tensor.h"

namespace tandem {

// A handle to weights that a back end has packed.
struct Matrix {
  Address<const std::byte> packed;
  Address<const float> bias;  // in the panels' order, if there is one
  int outputs = 0;
  int inputs = 0;
  WeightFormat format = WeightFormat::kF32;

  int panels() const { return divide_up(outputs, kPanel); }
  int groups() const { return divide_up(inputs, kGroup); }
  std::size_t panel_bytes() const { return groups() * weight_block_bytes(format); }
  std::size_t bytes() const { return panels() * panel_bytes(); }
};

struct StoredLinear {
  StoredTensor weight;
  std::optional<StoredTensor> bias;
};

// What one matrix is packed from.
struct StoredMatrix {
  enum Layout {
    kStacked,     // the parts' outputs one after another, behind `blank_outputs` of zeros
    kGated,       // a gate and an up matrix, whose panels alternate
    kTransposed,  // of one part
    kChosenRows,  // of one part
  };

  std::span<const StoredLinear> parts;
  Layout layout = kStacked;
  int blank_outputs = 0;
  std::span<const int> chosen_rows;

  // The matrix that it becomes, as yet without memory.
  Matrix shape(WeightFormat format) const {
    const StoredTensor& first = parts.front().weight;
    Matrix matrix{.outputs = blank_outputs, .inputs = first.columns, .format = format};
    for (const StoredLinear& part : parts) matrix.outputs += part.weight.rows;
    if (layout == kGated) matrix.outputs = 2 * round_up(first.rows, kPanel);
    if (layout == kChosenRows) matrix.outputs = static_cast<int>(chosen_rows.size());
    if (layout == kTransposed) std::swap(matrix.outputs, matrix.inputs);
    return matrix;
  }
};

// What one vector is read from: a tensor's columns one after another, with `added` on each value.
struct StoredVector {
  StoredTensor tensor;
  float added = 0;
};

// LoRA's update to one of the linears that are packed into a matrix: y += up(scale * down(x)). It
// is never merged, so the rows of one batch can differ in it.
struct LowRank {
  Matrix down;
  float scale = 1;
  // Its panel i goes onto the matrix's panel first_panel + i * panel_step.
  Matrix up;
  int first_panel = 0;
  int panel_step = 1;
  int first_group = 0;  // where `down` puts its result in LoraUpdates::reduced
};

// Consecutive rows that use one adapter.
struct AdaptedRows {
  static constexpr int kMostRows = 32;  // so that reducing a prompt is shared among threads

  int first_row = 0;
  int rows = 0;
  std::span<const LowRank> parts;
};

// What adapters add to one matrix product.
struct LoraUpdates {
  std::span<const AdaptedRows> runs;  // in the rows' order
  Activations reduced;                // room for the results of the down matrices
};

}  // namespace tandem
