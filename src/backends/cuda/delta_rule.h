#pragma once

#include "backends/cuda/queue.h"
#include "ops/recurrent_state.h"

namespace tandem::cuda {

void launch_delta_rule(Queue& queue, const DeltaLayer& layer, const StateChanges& changes,
                       const Tensor& channels, const Tensor& gates);
void launch_convolution(Queue& queue, const ConvolutionLayer& layer, const StateChanges& changes,
                        const Tensor& x, const Tensor& own_taps);

}  // namespace tandem::cuda
