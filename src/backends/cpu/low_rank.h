#pragma once

// The two halves of LoRA's updates.

#include "backends/cpu/packing.h"

namespace tandem {

// Fills updates.reduced. It must come before the product.
void reduce_low_rank(Cpu& cpu, const Activations& x, const LoraUpdates& updates);

// For use inside a product: `tile` holds one panel's outputs, for the rows from `first_row` on.
void add_low_rank(const KernelTable& kernels, const LoraUpdates& updates, int first_row, int panel,
                  const HostTensor& tile, float scale);

}  // namespace tandem
