#pragma once

// How weights get to the device. The CPU quantizes them, so both have the same levels and scales.

#include "backends/cpu/cpu.h"
#include "backends/cuda/memory.h"
#include "ops/matrix.h"

namespace tandem::cuda {

Matrix upload_matrix(Cpu& cpu, DeviceArena& arena, const StoredMatrix& stored, WeightFormat format);
Vector upload_vector(DeviceArena& arena, const StoredVector& stored);

}  // namespace tandem::cuda
