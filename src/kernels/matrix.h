#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "base/arena.h"
#include "base/stored_tensor.h"
#include "kernels/cpu.h"
#include "kernels/layout.h"

namespace tandem {

std::string_view precision_name(Precision precision);
Precision parse_precision(std::string_view name);

// The consecutive panels that lie on one NUMA node, whose threads multiply by them.
struct PanelShare {
  int first = 0;
  int end = 0;
  std::byte* data = nullptr;
};

// A handle to weights, quantized and cut into panels.
struct Matrix {
  const PanelShare* shares = nullptr;  // in order, up to the last panel
  const float* bias = nullptr;         // in the panels' order, or null
  int outputs = 0;
  int inputs = 0;
  Precision precision = Precision::kF32;

  int panels() const { return divide_up(outputs, kPanel); }
  int groups() const { return divide_up(inputs, kGroup); }
  std::size_t panel_bytes() const { return groups() * weight_block_bytes(precision); }
  std::size_t bytes() const { return panels() * panel_bytes(); }

  const PanelShare& share_with(int index) const {
    const PanelShare* share = shares;
    while (index >= share->end) ++share;
    return *share;
  }
  std::byte* panel(int index) const {
    const PanelShare& share = share_with(index);
    return share.data + (index - share.first) * panel_bytes();
  }
};

// A gate matrix and an up matrix, whose panels alternate.
struct GatedMatrix {
  static constexpr int kStrip = 2;

  Matrix pairs;
};

// Gives `shape` zeroed memory, cut between the nodes at multiples of `strip` panels.
Matrix allocate_matrix(Cpu& cpu, Arena& arena, Matrix shape, int strip = 1);

struct StoredLinear {
  StoredTensor weight;
  std::optional<StoredTensor> bias;
};

// Packs `parts` as one matrix, their outputs one after another, behind `blank_outputs` of zeros.
// The source is released once it has been read, and the result does not depend on `cpu`. All of
// them throw if a value is not finite.
Matrix pack_matrix(Cpu& cpu, Arena& arena, std::span<const StoredLinear> parts, Precision precision,
                   int blank_outputs = 0);
GatedMatrix pack_gated_matrix(Cpu& cpu, Arena& arena, const StoredLinear& gate,
                              const StoredLinear& up, Precision precision);
Matrix pack_matrix_rows(Cpu& cpu, Arena& arena, const StoredTensor& tensor,
                        std::span<const int> rows, Precision precision);
Matrix pack_transposed_matrix(Cpu& cpu, Arena& arena, const StoredTensor& tensor,
                              Precision precision);

}  // namespace tandem
