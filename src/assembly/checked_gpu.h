#pragma once

#include "assembly/blueprint.h"
#include "backends/cuda/gpu.h"

namespace tandem {

// Unless a flag asks for more, nothing leaves a GPU for a longer context than this.
constexpr int kUsefulGpuContext = 8192;
// A GPU's pool takes its memory at once, and nothing else of Tandem's grows there.
constexpr double kGpuPoolShare = 0.85;

// Throws, with a remedy, unless the GPU works and gives the CPU's bits in the model's formats.
std::unique_ptr<cuda::Gpu> open_checked_gpu(int index, Cpu& cpu, const Blueprint& blueprint);

// What these many processes may take of a GPU between them.
std::int64_t usable_gpu_memory(const DeviceChoice& choice, std::int64_t free_bytes,
                               int processes = 1);

}  // namespace tandem
