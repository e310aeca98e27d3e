#include "backends/cpu/low_rank.h"

#include <algorithm>

#include "backends/cpu/strip.h"

namespace tandem {

void reduce_low_rank(Cpu& cpu, const Activations& x, const LoraUpdates& updates) {
  const std::span<const AdaptedRows> runs = updates.runs;
  const Activations& reduced = updates.reduced;
  const KernelTable& kernels = cpu.kernels();
  const int groups = reduced.columns / kGroup;
  cpu.pool().for_each(static_cast<int>(runs.size()) * groups, [&](int task, int /*thread*/) {
    const AdaptedRows& run = runs[task / groups];
    const int group = task % groups;
    for (const LowRank& part : run.parts) {
      const int panel = group - part.first_group;
      if (panel < 0 || panel >= part.down.panels()) continue;
      Strip strip(kernels, x, part.down, panel, 1, run.first_row, run.rows);
      strip.for_each_tile([&](int row, int rows) {
        alignas(kCacheLine) float values[kMostTallRows * kPanel];
        strip.multiply(row, panel, {values, rows, kPanel, kPanel});
        kernels.scale(values, part.scale, nullptr, rows * kPanel, values);
        kernels.encode[static_cast<int>(reduced.format)](
            values, rows, on_host(reduced.group(row, group)), reduced.stride);
      });
    }
  });
}

void add_low_rank(const KernelTable& kernels, const LoraUpdates& updates, int first_row, int panel,
                  const HostTensor& tile, float scale) {
  const auto& [runs, reduced] = updates;
  const int end_row = first_row + tile.rows;
  auto run = std::ranges::partition_point(
      runs, [&](const AdaptedRows& each) { return each.first_row + each.rows <= first_row; });
  for (; run != runs.end() && run->first_row < end_row; ++run) {
    const int first = std::max(first_row, run->first_row);
    const int end = std::min(end_row, run->first_row + run->rows);
    for (const LowRank& part : run->parts) {
      const int offset = panel - part.first_panel;
      const int own = offset / part.panel_step;
      if (offset < 0 || offset % part.panel_step != 0 || own >= part.up.panels()) continue;
      const std::byte* weights = panel_of(part.up, own);
      const int lines = block_cache_lines(part.up.format);
      const int height = kernels.tile_rows[static_cast<int>(reduced.format)];
      for (int row = first; row < end; row += height) {
        kernels.multiply[static_cast<int>(part.up.format)](
            {.weights = weights,
             .inputs = on_host(reduced.group(row, part.first_group)),
             .input_stride = reduced.stride,
             .rows = std::min(height, end - row),
             .groups = part.up.groups(),
             .out = tile.row(row - first_row).data(),
             .out_stride = tile.stride,
             .columns = tile.columns,
             .add = true,
             .scale = scale,
             .upcoming = weights + part.up.bytes_before(1),
             .upcoming_lines = row == run->first_row ? lines : 0});
      }
    }
  }
}

}  // namespace tandem
