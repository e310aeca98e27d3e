#pragma once

// The parts of multi-head latent attention that lie between its matrix products, as Backend
// describes them.

#include <span>

#include "backends/cpu/host_cache.h"
#include "backends/cpu/rows.h"

namespace tandem {

void store_latents(Cpu& cpu, const LatentShape& shape, const HostTensor& latents,
                   const RmsNorm& norm, const HostTensor& angles, std::span<const RowPlace> places,
                   const HostCache& cache);
void split_queries(Cpu& cpu, const LatentShape& shape, const HostTensor& queries,
                   const HostTensor& angles, const Activations& plain, const HostTensor& absorbed);

}  // namespace tandem
