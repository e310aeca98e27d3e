#pragma once

#include <cstddef>
#include <span>

#include "base/arena.h"
#include "kernels/recurrent_state.h"

namespace tandem {

// The bytes of the recurrent states, those of running sequences and their snapshots alike.
class StateStore {
 public:
  StateStore(const DeltaShape& shape, int layers, int states)
      : layer_floats_(shape.state_floats()),
        first_layer_{arena_.allocate<float>(states * layers * layer_floats_).data(),
                     layers * layer_floats_} {}

  RecurrentStates layer(int index) const {
    return {first_layer_.data + index * layer_floats_, first_layer_.stride};
  }
  std::span<float> state(StateId id) const { return {first_layer_[id], first_layer_.stride}; }

 private:
  Arena arena_;
  std::size_t layer_floats_;
  RecurrentStates first_layer_;
};

}  // namespace tandem
