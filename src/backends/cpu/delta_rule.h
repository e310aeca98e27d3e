#pragma once

// The parts of a Gated DeltaNet that lie between its matrix products, as Backend describes them.

#include "backends/cpu/cpu.h"
#include "backends/cpu/rows.h"

namespace tandem {

void run_delta_rule(Cpu& cpu, const DeltaLayer& layer, const StateChanges& changes,
                    const HostTensor& channels, const HostTensor& gates);
void normalize_gated(Cpu& cpu, const HostTensor& x, const RmsNorm& norm, const HostTensor& gates,
                     const Activations& out);

}  // namespace tandem
