// The kernels' own source, for the processor.

#include "cuda/emulation/builtins.h"

// After the built-ins.
#include "backends/cuda/kernels/attention.cu"
#include "backends/cuda/kernels/cache.cu"
#include "backends/cuda/kernels/delta.cu"
#include "backends/cuda/kernels/experts.cu"
#include "backends/cuda/kernels/gates.cu"
#include "backends/cuda/kernels/index.cu"
#include "backends/cuda/kernels/linear.cu"
#include "backends/cuda/kernels/logits.cu"
#include "backends/cuda/kernels/rows.cu"
