#include "backends/cuda/delta_rule.h"

#include "backends/cuda/handles.h"

namespace tandem::cuda {
namespace {

DeltaRuns runs_of(Queue& queue, const DeltaShape& shape, const RecurrentStates& states,
                  const StateChanges& changes, const Tensor& channels, const Tensor& gates) {
  return {shape,
          on_device(states.data),
          states.stride,
          queue.list(changes.runs),
          queue.list(changes.snapshots),
          on_device(channels),
          on_device(gates)};
}

// Calls body(runs, their number) for as many at a time as can go at once.
void for_each_batch(DeltaRuns batch, const StateChanges& changes, const auto& body) {
  for (std::span<const StateRun> rest = changes.runs; !rest.empty();) {
    const auto runs = static_cast<int>(count_independent(rest, changes.snapshots));
    body(batch, runs);
    batch.runs += runs;
    rest = rest.subspan(runs);
  }
}

void launch_filters(Queue& queue, ConvolveJob job, const StateChanges& changes) {
  constexpr int kThreads = ConvolveJob::kThreads;
  for_each_batch(job.pass, changes, [&](const DeltaRuns& batch, int runs) {
    job.pass = batch;
    queue.launch(job, {{runs, divide_up(batch.shape.channels(), kThreads)},
                       kThreads,
                       4 * kThreads * batch.shape.kernel_size});
  });
}

}  // namespace

// The filters' histories and the matrices are apart in a state, so each can pass through all runs
// before the other starts.
void launch_delta_rule(Queue& queue, const DeltaLayer& layer, const StateChanges& changes,
                       const Tensor& channels, const Tensor& gates) {
  const DeltaShape& shape = layer.shape;
  const DeltaRuns all = runs_of(queue, shape, layer.states, changes, channels, gates);
  launch_filters(queue, {all, on_device(layer.filters), on_device(layer.filter_biases), true},
                 changes);
  queue.launch(PrepareHeadsJob{all, on_device(layer.log_rates), on_device(layer.step_biases)},
               {{channels.rows,
                 blocks_for_warps(2 * shape.key_heads + divide_up(shape.value_heads, kWarp))}});
  for_each_batch(all, changes, [&](const DeltaRuns& batch, int runs) {
    const int floats =
        shape.key_size * kWarp + RecurJob::kStagedRows * (2 * shape.key_size + 3 * kWarp);
    queue.launch(RecurJob{batch, on_device(layer.skips)},
                 {{runs, shape.value_heads * shape.strips()}, kWarp, 4 * floats});
  });
}

void launch_convolution(Queue& queue, const ConvolutionLayer& layer, const StateChanges& changes,
                        const Tensor& x, const Tensor& own_taps) {
  const int heads = own_taps.columns / layer.kernel_size;
  launch_filters(queue,
                 {.pass = runs_of(queue, layer.shape(), layer.states, changes, x, own_taps),
                  .filters = on_device(layer.filters),
                  .own_filter_run = heads > 0 ? layer.channels / heads : 0},
                 changes);
}

}  // namespace tandem::cuda
