#pragma once

// The gated delta rule and Mamba-2 on a strip of the state. Each lane is one value dimension.

#include "backends/cpu/simd/vector.h"
#include "ops/kernel_table.h"

namespace tandem {

constexpr int kStripVectors = kStateStrip / kLanes;

// Updating the state for one row also recalls for the next, so each row passes over it once.
static inline void recur(const DeltaJob& given) {
  const DeltaJob job = given;  // a store could change the original, as far as the compiler knows
  Floats recalled[kStripVectors] = {};
  for (int i = 0; i < job.key_size; ++i) {
    TANDEM_UNROLL
    for (int v = 0; v < kStripVectors; ++v) {
      const Floats state = load(job.state + i * kStateStrip + v * kLanes);
      recalled[v] = fma(splat(job.keys[i]), state, recalled[v]);
    }
  }
  for (int row = 0; row < job.rows; ++row) {
    const float* query = job.queries + row * job.stride;
    const float* key = job.keys + row * job.stride;
    const float* next_key = row + 1 < job.rows ? key + job.stride : key;
    float* values = job.values + row * job.stride;
    const float decay = job.decays[row * job.gate_stride];
    const float strength = job.strengths[row * job.gate_stride];
    for (int i = 0; i < job.key_size; i += kSumLanes) {
      __builtin_prefetch(query + 2 * job.stride + i);
      __builtin_prefetch(key + 3 * job.stride + i);
    }
    __builtin_prefetch(values + 2 * job.stride);
    __builtin_prefetch(values + 2 * job.stride + kSumLanes);
    // Two vectors at a time: with their changes, outputs and recalls they fit in 16 registers.
    TANDEM_UNROLL
    for (int first = 0; first < kStripVectors; first += 2) {
      Floats changes[2];
      Floats outputs[2] = {};
      TANDEM_UNROLL
      for (int v = 0; v < 2; ++v) {
        const int column = (first + v) * kLanes;
        const Floats value = load_first(values + column, job.columns - column, 0);
        changes[v] = (value - recalled[first + v] * decay) * strength;
        recalled[first + v] = Floats{};
      }
      float* at = job.state + first * kLanes;
      for (int i = 0; i < job.key_size; ++i, at += kStateStrip) {
        const Floats k = splat(key[i]);
        const Floats q = splat(query[i]);
        const Floats next = splat(next_key[i]);
        TANDEM_UNROLL
        for (int v = 0; v < 2; ++v) {
          const Floats state = fma(k, changes[v], load(at + v * kLanes) * decay);
          store(at + v * kLanes, state);
          outputs[v] = fma(q, state, outputs[v]);
          recalled[first + v] = fma(next, state, recalled[first + v]);
        }
      }
      TANDEM_UNROLL
      for (int v = 0; v < 2; ++v) {
        const int column = (first + v) * kLanes;
        store_first(values + column, job.columns - column, outputs[v]);
      }
    }
  }
}

static inline void scan(const DeltaJob& given) {
  const DeltaJob job = given;
  // Four vectors at a time are enough chains to hide the latency of the outputs' sums.
  constexpr int kAtOnce = kStripVectors < 4 ? kStripVectors : 4;
  for (int row = 0; row < job.rows; ++row) {
    const float* query = job.queries + row * job.stride;
    const float* key = job.keys + row * job.stride;
    float* values = job.values + row * job.stride;
    const float decay = job.decays[row * job.gate_stride];
    const float strength = job.strengths[row * job.gate_stride];
    __builtin_prefetch(values + 2 * job.stride);
    __builtin_prefetch(values + 2 * job.stride + kSumLanes);
    for (int first = 0; first < kStateStrip; first += kAtOnce * kLanes) {
      Floats changes[kAtOnce];
      Floats outputs[kAtOnce] = {};
      TANDEM_UNROLL
      for (int v = 0; v < kAtOnce; ++v) {
        const int column = first + v * kLanes;
        changes[v] = load_first(values + column, job.columns - column, 0) * strength;
      }
      float* at = job.state + first;
      for (int i = 0; i < job.key_size; ++i, at += kStateStrip) {
        const Floats k = splat(key[i]);
        const Floats q = splat(query[i]);
        TANDEM_UNROLL
        for (int v = 0; v < kAtOnce; ++v) {
          const Floats state = fma(k, changes[v], load(at + v * kLanes) * decay);
          store(at + v * kLanes, state);
          outputs[v] = fma(q, state, outputs[v]);
        }
      }
      TANDEM_UNROLL
      for (int v = 0; v < kAtOnce; ++v) {
        const int column = first + v * kLanes;
        const Floats value = load_first(values + column, job.columns - column, 0);
        store_first(values + column, job.columns - column, fma(value, splat(job.skip), outputs[v]));
      }
    }
  }
}

}  // namespace tandem
