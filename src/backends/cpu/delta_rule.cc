#include "backends/cpu/delta_rule.h"

#include <algorithm>
#include <cmath>

#include "ops/kernel_table.h"
#include "ops/scalar/delta_gates.h"

namespace tandem {
namespace {

constexpr int kRowsAhead = 4;

// One task's share of a layer's state: `pieces` runs of `size` floats.
struct StatePart {
  const RecurrentStates& states;
  std::size_t offset;
  std::size_t size;
  int pieces = 1;
  std::size_t stride = 0;

  float* in(StateId id) const { return on_host(states[id]) + offset; }
  void copy(StateId from, StateId to) const {
    for (int piece = 0; piece < pieces && from != to; ++piece) {
      float* out = in(to) + piece * stride;
      from == kNoState ? std::fill_n(out, size, 0.0F)
                       : std::copy_n(in(from) + piece * stride, size, out);
    }
  }
};

// Calls advance(first row, rows) on the state `run.to`, pausing wherever a snapshot is wanted.
template <typename Advance>
void follow(const StateRun& run, std::span<const StateId> snapshots, const StatePart& part,
            const Advance& advance) {
  part.copy(run.from, run.to);
  const int end = run.first_row + run.rows;
  for (int first = run.first_row, row = first; row < end; ++row) {
    if (snapshots[row] == kNoState && row + 1 < end) continue;
    advance(first, row + 1 - first);
    if (snapshots[row] != kNoState) part.copy(run.to, snapshots[row]);
    first = row + 1;
  }
}

// Calls body(runs) for as many at a time as can go at once.
template <typename Body>
void for_each_batch(Cpu& cpu, const StateChanges& changes, const Body& body) {
  for (std::span<const StateRun> rest = changes.runs; !rest.empty();) {
    const std::size_t runs = count_independent(rest, changes.snapshots);
    body(rest.first(runs));
    rest = rest.subspan(runs);
    cpu.counters().dependent_runs += !rest.empty();
  }
}

struct Pass {
  const KernelTable& kernels;
  const DeltaLayer& layer;
  const DeltaShape& shape;
  std::span<const StateId> snapshots;
  const HostTensor& channels;
  const HostTensor& gates;

  // Heads count through queries, keys and values.
  void convolve(const StateRun& run, int head) const {
    const int value_head = head - 2 * shape.key_heads;
    const int size = value_head < 0 ? shape.key_size : shape.value_size;
    const int column = value_head >= 0 ? shape.value_column() + value_head * size
                       : head < shape.key_heads
                           ? shape.query_column() + head * size
                           : shape.key_column() + (head - shape.key_heads) * size;
    const float length = head < shape.key_heads ? 1 / std::sqrt(static_cast<float>(size)) : 1;
    const StatePart history{layer.states, shape.matrix_floats() + column,
                            static_cast<std::size_t>(size), shape.kernel_size - 1,
                            static_cast<std::size_t>(shape.channels())};
    follow(run, snapshots, history, [&](int first, int rows) {
      for (int row = first; row < first + rows; ++row) {
        float* x = &channels.row(row)[column];
        for (int i = 0; i < size; i += kSumLanes) {
          __builtin_prefetch(x + kRowsAhead * channels.stride + i);
        }
        kernels.convolve(x, size, history.in(run.to), &on_host(layer.filters)[column],
                         shape.kernel_size, history.stride);
        if (layer.filter_biases.size > 0)
          kernels.add_scaled(x, &on_host(layer.filter_biases)[column], 1, size);
        kernels.sigmoid_gate(x, x, size);
        if (value_head >= 0) {
          open_gates(gates.row(row)[value_head], gates.row(row)[shape.value_heads + value_head],
                     shape.is_mamba(), on_host(layer.step_biases)[value_head],
                     on_host(layer.log_rates)[value_head]);
        } else if (!shape.is_mamba()) {
          const float factor = length / std::sqrt(kernels.sum_squares(x, size) + kLengthEpsilon);
          kernels.scale(x, factor, nullptr, size, x);
        }
      }
    });
  }

  // Strips count through all value heads.
  void recur(const StateRun& run, int strip) const {
    const int head = strip / shape.strips();
    const int first_column = strip % shape.strips() * kStateStrip;
    const int key_column = head / (shape.value_heads / shape.key_heads) * shape.key_size;
    const StatePart state{layer.states, strip * shape.strip_floats(), shape.strip_floats()};
    follow(run, snapshots, state, [&](int first, int rows) {
      const std::span<float> x = channels.row(first);
      kernels.recur[static_cast<int>(shape.rule)](
          {.state = state.in(run.to),
           .key_size = shape.key_size,
           .columns = std::min(kStateStrip, shape.value_size - first_column),
           .rows = rows,
           .queries = &x[shape.query_column() + key_column],
           .keys = &x[shape.key_column() + key_column],
           .values = &x[shape.value_column() + head * shape.value_size + first_column],
           .stride = channels.stride,
           .decays = &gates.row(first)[shape.value_heads + head],
           .strengths = &gates.row(first)[head],
           .gate_stride = gates.stride,
           .skip = shape.is_mamba() ? on_host(layer.skips)[head] : 0});
    });
  }
};

}  // namespace

void run_delta_rule(Cpu& cpu, const DeltaLayer& layer, const StateChanges& changes,
                    const HostTensor& channels, const HostTensor& gates) {
  const DeltaShape& shape = layer.shape;
  const Pass pass{cpu.kernels(), layer, shape, changes.snapshots, channels, gates};
  for_each_batch(cpu, changes, [&](std::span<const StateRun> batch) {
    const int runs = static_cast<int>(batch.size());
    // Runs vary fastest, so that each thread's share has its part of a long one.
    cpu.pool().for_each(runs * (2 * shape.key_heads + shape.value_heads),
                        [&](int task, int) { pass.convolve(batch[task % runs], task / runs); });
    cpu.pool().for_each(runs * shape.value_heads * shape.strips(),
                        [&](int task, int) { pass.recur(batch[task % runs], task / runs); });
  });
}

void run_convolution(Cpu& cpu, const ConvolutionLayer& layer, const StateChanges& changes,
                     const HostTensor& x, const HostTensor& own_taps) {
  constexpr int kPiece = 256;
  const KernelTable& kernels = cpu.kernels();
  const int older = layer.kernel_size - 1;
  const int heads = std::max(1, own_taps.columns / layer.kernel_size);
  const int head_size = layer.channels / heads;
  const int pieces = divide_up(head_size, kPiece);
  const auto convolve = [&](const StateRun& run, int head, int offset) {
    const int column = head * head_size + offset;
    const int size = std::min(kPiece, head_size - offset);
    const StatePart history{layer.states, static_cast<std::size_t>(column),
                            static_cast<std::size_t>(size), older,
                            static_cast<std::size_t>(layer.channels)};
    follow(run, changes.snapshots, history, [&](int first, int rows) {
      float* inputs = history.in(run.to);
      for (int row = first; row < first + rows; ++row) {
        float* values = &x.row(row)[column];
        float added[kPiece] = {};
        for (int lag = 0; own_taps.columns > 0 && lag <= older; ++lag) {
          kernels.add_scaled(added, lag == 0 ? values : inputs + (older - lag) * history.stride,
                             own_taps.row(row)[head * layer.kernel_size + lag], size);
        }
        kernels.convolve(values, size, inputs, &on_host(layer.filters)[column], layer.kernel_size,
                         history.stride);
        if (own_taps.columns > 0) kernels.add_scaled(values, added, 1, size);
      }
    });
  };
  for_each_batch(cpu, changes, [&](std::span<const StateRun> batch) {
    const int runs = static_cast<int>(batch.size());
    cpu.for_each_row(runs * heads * pieces, kPiece * divide_up(x.rows, runs), [&](int task) {
      convolve(batch[task % runs], task / runs / pieces, task / runs % pieces * kPiece);
    });
  });
}

void normalize_gated(Cpu& cpu, const HostTensor& x, const RmsNorm& norm, const HostTensor& gates,
                     const Activations& out) {
  const KernelTable& kernels = cpu.kernels();
  cpu.for_each_row(x.rows, x.columns, [&](int row) {
    const std::span<float> values = x.row(row);
    for (std::size_t first = 0; first < values.size(); first += norm.weights.size) {
      normalize_in_place(kernels, values.subspan(first, norm.weights.size), norm);
    }
    const float* gate = gates.row(row).data();
    kernels.scale(values.data(), 1, gate, x.columns, values.data());
    kernels.sigmoid_gate(values.data(), gate, x.columns);
    encode_row(kernels, values, out, row);
  });
}

}  // namespace tandem
