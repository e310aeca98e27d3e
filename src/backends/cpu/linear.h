#pragma once

#include <span>

#include "backends/cpu/epilogue.h"
#include "backends/cpu/low_rank.h"

namespace tandem {

// out = scale * (x W^T + bias), or that is added to it.
struct Product {
  Activations x;
  const Matrix* matrix;
  HostTensor out;
  bool add = false;
  float scale = 1;
};

// gate(x) and up(x), joined and ready for the next matrix.
struct GatedProduct {
  Activations x;
  const Matrix* matrix;
  Activations out;
  Gating gating;
};

void linear(Cpu& cpu, const Product& product, const LoraUpdates& updates = {},
            const CpuEpilogue* epilogue = nullptr);
void gated_linear(Cpu& cpu, const GatedProduct& product, const LoraUpdates& updates = {});
// out = function(x W^T + bias), ready for the next matrix.
void activated_linear(Cpu& cpu, const Activations& x, const Matrix& matrix,
                      const Activate& activate, const LoraUpdates& updates = {});

// Several products with matrices of one shape, in one loop over the threads.
void linear_each(Cpu& cpu, std::span<const Product> products);
void gated_linear_each(Cpu& cpu, std::span<const GatedProduct> products);

}  // namespace tandem
