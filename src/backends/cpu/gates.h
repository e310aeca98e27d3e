#pragma once

// The small operations from which families make their gates and mixes, as Backend describes them.

#include "backends/cpu/cpu.h"
#include "ops/epilogue.h"

namespace tandem {

void activate(Cpu& cpu, const HostTensor& x, const Activation& activation);
void softmax_rows(Cpu& cpu, const HostTensor& x);
void normalize_heads(Cpu& cpu, const HostTensor& x, const HeadNorm& norm);
void multiply_rows(Cpu& cpu, const HostTensor& a, const HostTensor& b, const Store& store);
void dot_heads(Cpu& cpu, const HostTensor& a, const HostTensor& b, float scale,
               const HostTensor& out);

}  // namespace tandem
