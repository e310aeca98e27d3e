#pragma once

#include <cstddef>
#include <span>

#include "ops/tensor.h"

namespace tandem {

// A Gated DeltaNet's dimensions.
struct DeltaShape {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  int kernel_size = 0;  // of the convolution

  constexpr int key_width() const { return key_heads * key_size; }
  constexpr int value_width() const { return value_heads * value_size; }
  // Queries, then keys, then values.
  constexpr int channels() const { return 2 * key_width() + value_width(); }
  constexpr int strips() const { return divide_up(value_size, kStateStrip); }

  // A layer's state is each value head's strips, then the channels' last kernel_size - 1 inputs.
  constexpr std::size_t strip_floats() const {
    return static_cast<std::size_t>(key_size) * kStateStrip;
  }
  constexpr std::size_t matrix_floats() const { return value_heads * strips() * strip_floats(); }
  constexpr std::size_t state_floats() const {
    return matrix_floats() + round_up((kernel_size - 1) * channels(), kSumLanes);
  }
};

// A handle to one layer's part of every recurrent state.
struct RecurrentStates {
  Address<float> data;
  std::size_t stride = 0;

  Address<float> operator[](StateId id) const { return data + id * stride; }
};

// Consecutive rows of a sequence. They turn state `from`, or zeros if that is kNoState, into `to`.
struct StateRun {
  int first_row = 0;
  int rows = 0;
  StateId from = kNoState;
  StateId to = kNoState;
};

// What a step does to recurrent states. Runs take effect in order.
struct StateChanges {
  std::span<const StateRun> runs;
  // For each row, where the state after it is copied, if at all.
  std::span<const StateId> snapshots;
};

// How many of the first runs can go at once.
std::size_t count_independent(std::span<const StateRun> runs, std::span<const StateId> snapshots);

struct DeltaLayer {
  DeltaShape shape;
  RecurrentStates states;
  Vector filters;    // [kernel_size][channels]
  Vector log_rates;  // of each value head's decay
  Vector step_biases;
};

}  // namespace tandem
