#pragma once

#include "backends/cuda/handles.h"
#include "backends/cuda/queue.h"

namespace tandem::cuda {

Activations allocate_strips(DeviceArena& arena, int rows, int columns, ActivationFormat format);

// Chooses how many blocks share a row.
void launch_normalize(Queue& queue, const NormalizeJob& job, int rows);

// fill(first row, rows of floats in the host's memory) gives each stretch of `out`.
template <typename Fill>
void write_from_host(Queue& queue, const Tensor& out, const Fill& fill) {
  constexpr int kMostValues = 1 << 21;
  constexpr int kBlockRows = 8;
  if (out.columns == 0) return;
  const int stretch = divide_up(kMostValues, out.columns);
  const auto stride = static_cast<std::size_t>(out.columns);
  for (int first = 0; first < out.rows; first += stretch) {
    const int rows = std::min(stretch, out.rows - first);
    queue.limit_backlog();
    const Staging::Room room = queue.stage(rows * stride * sizeof(float));
    fill(first, HostTensor{reinterpret_cast<float*>(room.host.data()), rows, out.columns, stride});
    queue.launch(CopyRowsJob{{reinterpret_cast<float*>(room.device), stride},
                             on_device(out.slice_rows(first, rows)),
                             nullptr,
                             rows,
                             out.columns,
                             kBlockRows},
                 {{divide_up(rows, kBlockRows), blocks_for(out.columns)}});
  }
}

}  // namespace tandem::cuda
