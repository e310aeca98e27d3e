#include "assembly/checked_gpu.h"

#include <algorithm>

#include "backends/cuda/check/self_check.h"

namespace tandem {

std::unique_ptr<cuda::Gpu> open_checked_gpu(int index, Cpu& cpu, const Blueprint& blueprint) {
  const ModelProfile& profile = blueprint.profile;
  auto gpu = std::make_unique<cuda::Gpu>(index, cpu);
  cuda::check_kernels(*gpu, profile.formats, profile.census.formats());
  if (blueprint.options.layout.stage_ranks() > 1) cuda::check_rank_kernels(*gpu, profile.formats);
  return gpu;
}

std::int64_t usable_gpu_memory(const DeviceChoice& choice, std::int64_t free_bytes, int processes) {
  // For what a step sends, graphs, kernels that have yet to be loaded, and the allocator's slack.
  constexpr std::int64_t kReserveBytes = 256 << 20;
  const std::int64_t bytes = std::max<std::int64_t>(0, free_bytes - processes * kReserveBytes);
  if (!choice.memory_gib) return bytes;
  return std::min(bytes, static_cast<std::int64_t>(*choice.memory_gib * (1 << 30)));
}

}  // namespace tandem
