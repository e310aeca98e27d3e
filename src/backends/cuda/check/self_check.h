#pragma once

#include <set>

#include "backends/cuda/gpu.h"

namespace tandem::cuda {

// Runs every kernel that a model in these formats can use, and the scalar specification beside it.
// Throws an Error that names the first whose bits differ.
void check_kernels(Gpu& gpu, Formats formats, std::set<WeightFormat> used = {});
// The same for the operations that only ranks use.
void check_rank_kernels(Gpu& gpu, Formats formats);

}  // namespace tandem::cuda
