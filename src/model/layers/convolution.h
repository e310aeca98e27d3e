#pragma once

#include <vector>

#include "model/step_context.h"

namespace tandem {

// A short causal filter for each channel, over the rows of a sequence.
class Convolution {
 public:
  // `filters` are as in ConvolutionLayer. `own_tap_columns` are those of each row's own filters.
  Convolution(const LayerKit& kit, int channels, const std::vector<float>& filters,
              int own_tap_columns = 0)
      : layer_{channels,
               static_cast<int>(filters.size()) / channels,
               {},
               kit.weights.load_values(filters)},
        states_(kit.needs.add_state(
            {layer_.shape().state_floats(), std::max(channels, own_tap_columns)})) {}

  // In place, as Backend::convolve. Both need room for all of a step's rows. Returns the rows that
  // go on.
  Tensor operator()(const Tensor& x, StepContext& step, const Tensor& own_taps = {}) const {
    ConvolutionLayer layer = layer_;
    layer.states = step.states(states_);
    RowExchange& exchange = step.exchange();
    const Tensor all = exchange.gather(step.rows_of(x));
    if (own_taps.columns > 0) exchange.gather(step.rows_of(own_taps));
    step.backend().convolve(all, own_taps, layer, step.state_changes());
    exchange.keep_own(all);
    return step.finish_update(x);
  }

 private:
  ConvolutionLayer layer_;  // without its states
  StateSlot states_;
};

}  // namespace tandem
