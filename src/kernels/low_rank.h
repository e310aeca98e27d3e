#pragma once

// LoRA: y += up(scale * down(x)). It is never merged, so rows of one batch can differ in it.

#include <span>

#include "kernels/cpu.h"
#include "kernels/matrix.h"
#include "kernels/tensor.h"

namespace tandem {

// The update to one of the linears that are packed into a matrix.
struct LowRank {
  Matrix down;
  float scale = 1;
  // Its panel i goes onto the matrix's panel first_panel + i * panel_step.
  Matrix up;
  int first_panel = 0;
  int panel_step = 1;
  int first_group = 0;  // where `down` puts its result in Updates::reduced
};

// Consecutive rows that use one adapter.
struct AdaptedRows {
  static constexpr int kMostRows = 32;  // so that reducing a prompt is shared among threads

  int first_row = 0;
  int rows = 0;
  std::span<const LowRank> parts;
};

// What adapters add to one matrix product.
struct Updates {
  std::span<const AdaptedRows> runs;  // in the rows' order
  Operand reduced;

  // Fills `reduced`. It must come before the product.
  void reduce(Cpu& cpu, const Operand& x) const;
  // For use inside a product: `tile` holds one panel's outputs, for the rows from `first_row` on.
  void add_to(const KernelTable& kernels, int first_row, int panel, const Tensor& tile) const {
    if (!runs.empty()) add_runs(kernels, first_row, panel, tile);
  }

 private:
  void add_runs(const KernelTable& kernels, int first_row, int panel, const Tensor& tile) const;
};

}  // namespace tandem
