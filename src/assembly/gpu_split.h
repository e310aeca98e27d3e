#pragma once

#include <functional>

#include "assembly/plan.h"
#include "model/stage.h"

namespace tandem {

// What a GPU holds of a model: the head, any drafter, and the first layers. The CPU has the rest.
struct GpuSplit {
  int layers = 0;
  int first_host_experts = 0;  // from this layer on, a mixture's experts are the CPU's

  int count_host_experts(const ModelProfile& profile) const;  // in layers
  std::int64_t host_expert_bytes(const ModelProfile& profile) const;
  bool is_whole(const ModelProfile& profile) const {
    return layers == profile.layers() && count_host_experts(profile) == 0;
  }
};

// The split that leaves the CPU the least to do, and the GPU room for a useful context. Experts go
// first, since a token reads only a few of them. Nothing, if not even one layer fits.
std::optional<GpuSplit> choose_gpu_split(const Blueprint& blueprint, std::int64_t gpu_memory);
// What the GPU needs for such a context.
std::int64_t gpu_bytes_needed(const Blueprint& blueprint, const GpuSplit& split);

// The GPU, and then the host if it has a part.
std::vector<Machine> machines_of(const Blueprint& blueprint, const GpuSplit& split,
                                 std::int64_t gpu_memory, std::int64_t host_memory);

// Of both together, by the share of a token's work that each does.
KernelRates blend_rates(const ModelProfile& profile, const GpuSplit& split, const KernelRates& gpu,
                        const KernelRates& cpu);

// The layers, on both back ends.
using StageFactory = std::function<std::unique_ptr<Trunk>(Backend&, LayerRange, const ExpertHost&)>;
std::unique_ptr<Trunk> load_split(const ModelSpec& spec, const ModelOptions& options,
                                  const GpuSplit& split, Backend& gpu, Backend& cpu,
                                  const StageFactory& load_stage);

}  // namespace tandem
