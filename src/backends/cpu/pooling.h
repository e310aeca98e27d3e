#pragma once

#include <span>

#include "backends/cpu/cpu.h"

namespace tandem {

// Row i of `out` is made of the rows texts[i] of `x`, which are added in order.
void pool_rows(Cpu& cpu, std::span<const PooledRows> texts, const HostTensor& x, Pooling pooling,
               const HostTensor& out);

}  // namespace tandem
