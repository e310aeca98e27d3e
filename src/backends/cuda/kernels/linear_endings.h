#pragma once

// What a product does with sums that have to meet in shared memory.

#include "backends/cuda/kernels/encode.h"
#include "backends/cuda/kernels/group_products.h"
#include "backends/cuda/kernels/nonlinearities.h"

namespace tandem::cuda {

// A block's part of a product.
struct TileExtent {
  int origin_row;  // where its first strip starts
  int first_row;
  int end_row;
  int first_output;
  int end_output;

  DEVICE bool holds(int row, int output) const {
    return row >= first_row && row < end_row && output < end_output;
  }
};

template <WeightFormat kFormat>
DEVICE float add_low_rank(float sum, const LinearJob& job, int row, int output, float scale) {
  const IndexRange range = job.row_ups[row];
  for (int index = range.first; index < range.end; ++index) {
    const LowRankUp& up = job.ups[index];
    const int offset = output / kPanel - up.first_panel;
    // A step is 1 or 2.
    const int panel = offset >> (up.panel_step - 1);
    if (offset < 0 || panel * up.panel_step != offset || panel >= up.panels) continue;
    const int strip = (panel * kPanel + output % kPanel) / kStripOutputs;
    const auto* weights = reinterpret_cast<const WeightBlock<kFormat>*>(up.weights);
    const auto* inputs =
        reinterpret_cast<const InputBlockFor<kFormat>*>(job.reduced.block(row, up.first_group));
    float update = 0;
    for (int group = 0; group < up.groups; ++group) {
      update = add_group(update, weights[strip * up.groups + group], output % kStripOutputs,
                         inputs[group], row % kStripRows);
    }
    sum = fmaf(update, scale, sum);
  }
  return sum;
}

// For a whole block. `sums` has its rows from the origin on.
template <WeightFormat kFormat, int kOutputs, int kStride>
DEVICE void finish_in_shared_memory(const LinearJob& job, const Product& product,
                                    const TileExtent& extent, float* sums) {
  const int rows = extent.end_row - extent.first_row;
  const auto sum_at = [&](int row, int output) -> float& {
    return sums[(row - extent.origin_row) * kStride + output - extent.first_output];
  };
  if (job.row_ups != nullptr) {
    ROLLED for (int i = thread_index(); i < rows * kOutputs; i += block_threads()) {
      const int row = extent.first_row + i / kOutputs;
      const int output = extent.first_output + i % kOutputs;
      if (output >= extent.end_output) continue;
      float& sum = sum_at(row, output);
      sum = add_low_rank<at_least_int8(format_for_floats(kFormat))>(
          sum, job, row, product.first_column + output, product.scale);
      if (job.out.data != nullptr) job.out[row][product.first_column + output] = sum;
    }
    if (job.out.data != nullptr) return;
    __syncthreads();
  }

  const bool gated = job.ending == Ending::kGate;
  const int width = gated ? 2 * kPanel : kPanel;
  const int own_groups = (extent.end_output - extent.first_output) / width;
  const int first_group = extent.first_output / width + product.first_column / kGroup;
  encode_groups(
      job.encoded, 0, rows * own_groups,
      [&](int item) {
        return GroupPlace{extent.first_row + item % rows, first_group + item / rows};
      },
      [&](const GroupPlace& place, int element) {
        const int output = extent.first_output + (place.group - first_group) * width + element;
        const float sum = sum_at(place.row, output);
        if (gated) return join_halves(job.gating, sum, sum_at(place.row, output + kPanel));
        return job.ending == Ending::kActivate ? apply(job.function, sum) : sum + 0.0F;
      });
}

}  // namespace tandem::cuda
