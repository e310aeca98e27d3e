#include "backends/cuda/delta_rule.h"

#include "backends/cuda/handles.h"

namespace tandem::cuda {

void launch_delta_rule(Queue& queue, const DeltaLayer& layer, const StateChanges& changes,
                       const Tensor& channels, const Tensor& gates) {
  const DeltaShape& shape = layer.shape;
  const DeltaRuns all{shape,
                      on_device(layer.states.data),
                      layer.states.stride,
                      queue.list(changes.runs),
                      queue.list(changes.snapshots),
                      on_device(channels),
                      on_device(gates)};
  // The filters' histories and the matrices are apart in a state, so each can pass through all
  // runs before the other starts.
  const auto for_each_batch = [&](const auto& body) {
    DeltaRuns batch = all;
    for (std::span<const StateRun> rest = changes.runs; !rest.empty();) {
      const auto runs = static_cast<int>(count_independent(rest, changes.snapshots));
      body(batch, runs);
      batch.runs += runs;
      rest = rest.subspan(runs);
    }
  };

  for_each_batch([&](const DeltaRuns& batch, int runs) {
    constexpr int kThreads = ConvolveJob::kThreads;
    queue.launch(ConvolveJob{batch, on_device(layer.filters)},
                 {{runs, divide_up(shape.channels(), kThreads)},
                  kThreads,
                  4 * kThreads * shape.kernel_size});
  });
  queue.launch(PrepareHeadsJob{all, on_device(layer.log_rates), on_device(layer.step_biases)},
               {{channels.rows,
                 blocks_for_warps(2 * shape.key_heads + divide_up(shape.value_heads, kWarp))}});
  for_each_batch([&](const DeltaRuns& batch, int runs) {
    const int floats =
        shape.key_size * kWarp + RecurJob::kStagedRows * (2 * shape.key_size + 3 * kWarp);
    queue.launch(RecurJob{batch}, {{runs, shape.value_heads * shape.strips()}, kWarp, 4 * floats});
  });
}

}  // namespace tandem::cuda
