#pragma once

// The parts of recurrent layers that lie between their matrix products, as Backend describes them.

#include "backends/cpu/cpu.h"
#include "backends/cpu/rows.h"

namespace tandem {

void run_delta_rule(Cpu& cpu, const DeltaLayer& layer, const StateChanges& changes,
                    const HostTensor& channels, const HostTensor& gates);
void run_convolution(Cpu& cpu, const ConvolutionLayer& layer, const StateChanges& changes,
                     const HostTensor& x, const HostTensor& own_taps);
void normalize_gated(Cpu& cpu, const HostTensor& x, const RmsNorm& norm, const HostTensor& gates,
                     const Activations& out);

}  // namespace tandem
