#pragma once

#include "assembly/checked_gpu.h"
#include "assembly/device_spread.h"

namespace tandem {

// A GPU that has passed the check, and that a rank offers for its part of the model.
struct RankGpu {
  std::unique_ptr<cuda::Gpu> device;
  GpuFacts facts;
};

// For the `neighbour`-th of the `neighbours` ranks on this host. Throws if a GPU is demanded and
// does not work.
std::optional<RankGpu> find_rank_gpu(const DeviceName& wanted, int neighbour, int neighbours,
                                     Cpu& cpu, const Blueprint& blueprint);

}  // namespace tandem
