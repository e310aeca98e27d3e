#pragma once

#include <cstddef>
#include <span>

#include "ops/tensor.h"

namespace tandem {

// How a row changes a head's state S, from which its output is then read as q S.
enum class RecurrentRule {
  kDeltaRule,  // S = decay S + k (strength (v - decay k S)), with q and k scaled to a fixed length
  kMamba,      // S = decay S + k (strength v). Mamba-2 calls q, k and v C, B and x.
};

// The dimensions of a Gated DeltaNet, or of Mamba-2.
struct DeltaShape {
  int key_heads = 0;
  int value_heads = 0;
  int key_size = 0;
  int value_size = 0;
  int kernel_size = 0;  // of the convolution
  RecurrentRule rule = RecurrentRule::kDeltaRule;

  constexpr bool is_mamba() const { return rule == RecurrentRule::kMamba; }
  constexpr int key_width() const { return key_heads * key_size; }
  constexpr int value_width() const { return value_heads * value_size; }
  // Queries, then keys, then values; the reverse in Mamba-2.
  constexpr int channels() const { return 2 * key_width() + value_width(); }
  constexpr int query_column() const { return is_mamba() ? value_width() + key_width() : 0; }
  constexpr int key_column() const { return is_mamba() ? value_width() : key_width(); }
  constexpr int value_column() const { return is_mamba() ? 0 : 2 * key_width(); }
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
  Vector filter_biases;  // may be left out
  Vector skips;          // in Mamba-2, how much of a head's values is added to its output
};

// A causal filter for each channel. Its state is their last kernel_size - 1 inputs.
struct ConvolutionLayer {
  int channels = 0;
  int kernel_size = 0;
  RecurrentStates states;
  Vector filters;  // [kernel_size][channels], the oldest tap first

  // That has the same state.
  constexpr DeltaShape shape() const { return {0, 1, 0, channels, kernel_size}; }
};

}  // namespace tandem
