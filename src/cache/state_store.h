#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/backend.h"

namespace tandem {

// What one recurrent layer keeps of a sequence.
struct StateSpec {
  std::size_t floats = 0;
  int input_width = 0;  // of the rows that change it
};

// The bytes of the recurrent states, those of running sequences and their snapshots alike.
class StateStore {
 public:
  StateStore(Backend& backend, std::span<const StateSpec> layers, int states) {
    std::size_t stride = 0;
    for (const StateSpec& layer : layers) stride += layer.floats;
    Address<float> next{
        backend.allocate(states * stride * sizeof(float), Backend::Use::kPool).value};
    for (const StateSpec& layer : layers) {
      layers_.push_back({next, stride});
      next = next + layer.floats;
    }
  }

  std::span<const RecurrentStates> layers() const { return layers_; }

 private:
  std::vector<RecurrentStates> layers_;
};

}  // namespace tandem
