#include "backends/cuda/rows.h"

#include <algorithm>

#include "backends/cpu/views.h"

namespace tandem::cuda {

Activations allocate_strips(DeviceArena& arena, int rows, int columns, ActivationFormat format) {
  const std::size_t stride =
      std::size_t{1} * divide_up(columns, kGroup) * strip_block_bytes(format);
  return {address_of(arena.allocate<std::byte>(divide_up(rows, kStripRows) * stride)), rows,
          columns, format, stride};
}

void launch_normalize(Queue& queue, const NormalizeJob& job, int rows) {
  if (rows == 0) return;
  // With processors to spare, no thread has to encode twice.
  const int most_useful = blocks_for(job.parts * divide_up(job.columns, kGroup) * 4);
  const int sharers = job.encoded.data != nullptr
                          ? std::clamp(2 * queue.gpu().processors / rows, 1, most_useful)
                          : 1;
  const int staged = job.norm.epsilon != 0 ? NormalizeJob::kStagedValues + 1 : 0;
  queue.launch(job, {{rows, sharers}, kRowThreads, 4 * staged});
}

}  // namespace tandem::cuda
