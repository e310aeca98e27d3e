#pragma once

// How a Matrix lies in the host's memory, and how it gets there.

#include <cstddef>

#include "backends/cpu/cpu.h"
#include "ops/matrix.h"

namespace tandem {

// A gated matrix is worked on in strips of a gate's panel and an up matrix's.
constexpr int kGatedStrip = 2;

// The consecutive panels that lie on one NUMA node, whose threads multiply by them. A matrix points
// to its shares, which follow each other up to its last panel.
struct PanelShare {
  int first = 0;
  int end = 0;
  std::byte* data = nullptr;
};

inline const PanelShare& share_with(const Matrix& matrix, int panel) {
  const auto* share = reinterpret_cast<const PanelShare*>(on_host(matrix.packed));
  while (panel >= share->end) ++share;
  return *share;
}

inline std::byte* panel_of(const Matrix& matrix, int panel) {
  const PanelShare& share = share_with(matrix, panel);
  return share.data + (matrix.bytes_before(panel) - matrix.bytes_before(share.first));
}

inline int strip_of(const StoredMatrix& stored) {
  return stored.layout == StoredMatrix::kGated ? kGatedStrip : 1;
}
bool is_biased(const StoredMatrix& stored);

// Gives `shape` zeroed memory, cut between the nodes at multiples of `strip` panels.
Matrix allocate_matrix(Cpu& cpu, Arena& arena, Matrix shape, int strip = 1);
// The same, with panels that are already packed, one after another, and stay where they are.
Matrix point_to_matrix(Cpu& cpu, Arena& arena, Matrix shape, int strip, const std::byte* panels);

// The source is released once it has been read, and the result does not depend on `cpu`. Throws if
// a value is not finite. Results are kept on disk: raise kPackVersion if you change any.
Matrix pack_matrix(Cpu& cpu, Arena& arena, const StoredMatrix& stored, WeightFormat format);

}  // namespace tandem
