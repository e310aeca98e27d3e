#include "backends/cuda/products.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/tiles.h"
#include "base/check.h"

namespace tandem::cuda {
namespace {

// What the driver keeps of a processor's shared memory for each block.
constexpr int kBlockOverheadBytes = 1024;

std::int64_t blocks_of(const LinearTile& tile, const Products::Extent& extent) {
  return std::int64_t{extent.count} * divide_up(extent.rows, tile.rows()) *
         divide_up(extent.outputs, tile.outputs());
}

int shared_bytes_of(const LinearTile& tile, WeightFormat format, int stages, bool sums_meet) {
  const int sum_bytes = sums_meet ? tile.rows() * tile.sum_stride() * 4 : 0;
  return LinearTile::kBarrierBytes + std::max(stages * tile.stage_bytes(format), sum_bytes);
}

}  // namespace

Product product_of(const Matrix& matrix, int first_row, int end_row) {
  return {.weights = on_device(matrix.packed),
          .bias = on_device(matrix.bias),
          .outputs = matrix.outputs,
          .groups = matrix.groups(),
          .first_row = first_row,
          .end_row = end_row,
          .strip_bytes = strip_bytes(matrix.format, matrix.groups())};
}

// The one whose busiest processor ends first.
int Products::choose_tile(const Extent& extent) const {
  int best = -1;
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (int index = 0; index < std::ssize(kLinearTiles); ++index) {
    const LinearTile& tile = kLinearTiles[index];
    if (!tile.takes(extent.format) || (extent.gated && tile.outputs() < 2 * kPanel) ||
        shared_bytes_of(tile, extent.format, 2, true) > queue_.gpu().block_shared_bytes) {
      continue;
    }
    if (index == tuning_.linear_tile) return index;
    const std::int64_t cycles =
        divide_up(blocks_of(tile, extent), queue_.gpu().processors) * tile.cycles;
    if (cycles >= least) continue;
    least = cycles;
    best = index;
  }
  TANDEM_ASSERT(best >= 0);
  return best;
}

void Products::launch(LinearJob job, const Extent& extent, int tile_index) {
  const GpuInfo& gpu = queue_.gpu();
  const LinearTile& tile = kLinearTiles[tile_index];
  // The blocks on a processor share its memory. One that is alone leaves half for the next kernel,
  // whose ring then fills early.
  const auto sharers = static_cast<int>(std::clamp<std::int64_t>(
      divide_up(blocks_of(tile, extent), gpu.processors), std::min(2, tile.blocks), tile.blocks));
  const int ring_bytes = std::min(tuning_.ring_bytes.value_or(gpu.processor_shared_bytes / sharers -
                                                              kBlockOverheadBytes),
                                  gpu.block_shared_bytes) -
                         LinearTile::kBarrierBytes;
  job.stages =
      std::min(std::clamp(ring_bytes / tile.stage_bytes(extent.format), 2, LinearTile::kMostStages),
               divide_up(extent.groups, tile.groups(extent.format)));
  job.format = extent.format;
  job.stage_strip_bytes = strip_bytes(extent.format, tile.groups(extent.format));
  const bool sums_meet = job.out.data == nullptr || job.row_ups != nullptr;
  queue_.launch(job, {{divide_up(extent.rows, tile.rows()),
                       divide_up(extent.outputs, tile.outputs()), extent.count},
                      tile.threads(),
                      shared_bytes_of(tile, extent.format, job.stages, sums_meet),
                      linear_variant(tile_index, extent.format)});
}

void Products::store(const Activations& x, const Matrix& matrix, const Store& store,
                     const LoraUpdates& updates) {
  multiply({.ending = store.add ? Ending::kAdd : Ending::kStore, .out = on_device(store.out)}, x,
           matrix, store.scale, updates);
}

void Products::gate(const Activations& x, const Matrix& matrix, const Gate& gate,
                    const LoraUpdates& updates) {
  multiply({.ending = Ending::kGate, .encoded = on_device(gate.out), .gating = gate.gating}, x,
           matrix, 1, updates);
}

void Products::activate(const Activations& x, const Matrix& matrix, const Activate& activate,
                        const LoraUpdates& updates) {
  Matrix padded = matrix;  // since only whole groups are encoded
  padded.outputs = matrix.panels() * kPanel;
  multiply({.ending = Ending::kActivate,
            .encoded = on_device(activate.out),
            .function = activate.function},
           x, padded, 1, updates);
}

void Products::multiply(LinearJob job, const Activations& x, const Matrix& matrix, float scale,
                        const LoraUpdates& updates) {
  TANDEM_ASSERT(x.columns == matrix.inputs && x.format == activations_for(matrix.format));
  job.x = on_device(x);
  if (!updates.runs.empty()) reduce_low_rank(job, x.rows, updates);
  matrix.for_each_band(matrix.panels(), [&](int first, int end, WeightFormat format) {
    const int first_output = first * kPanel;
    const Matrix band{matrix.packed + matrix.bytes_before(first),
                      matrix.bias.value != 0 ? matrix.bias + first_output : matrix.bias,
                      std::min(end * kPanel, matrix.outputs) - first_output, matrix.inputs, format};
    job.only = product_of(band, 0, x.rows);
    job.only.first_column = first_output;
    job.only.scale = scale;
    const Extent extent{format,        x.rows, band.outputs,
                        band.groups(), 1,      job.ending == Ending::kGate};
    launch(job, extent, choose_tile(extent));
  });
}

void Products::reduce_low_rank(LinearJob& job, int rows, const LoraUpdates& updates) {
  const Matrix& first = updates.runs.front().parts.front().down;
  Extent extent{first.format, 0, 0, first.groups()};
  products_.clear();
  ups_.clear();
  row_ups_.assign(rows, {});
  for (const AdaptedRows& run : updates.runs) {
    const int first_up = static_cast<int>(ups_.size());
    for (const LowRank& part : run.parts) {
      Product& down =
          products_.emplace_back(product_of(part.down, run.first_row, run.first_row + run.rows));
      down.outputs = part.down.panels() * kPanel;
      down.first_column = part.first_group * kGroup;
      down.scale = part.scale;
      extent.outputs = std::max(extent.outputs, down.outputs);
      TANDEM_ASSERT(part.panel_step <= 2);
      ups_.push_back({on_device(part.up.packed), part.up.panels(), part.up.groups(),
                      part.first_panel, part.panel_step, part.first_group});
    }
    extent.rows = std::max(extent.rows, run.first_row % kStripRows + run.rows);
    std::fill_n(&row_ups_[run.first_row], run.rows,
                IndexRange{first_up, static_cast<int>(ups_.size())});
  }
  extent.count = static_cast<int>(products_.size());
  job.reduced = on_device(updates.reduced);
  job.row_ups = queue_.list(row_ups_);
  job.ups = queue_.list(ups_);
  launch({.x = job.x,
          .ending = Ending::kEncode,
          .encoded = job.reduced,
          .products = queue_.list(products_)},
         extent, choose_tile(extent));
}

void Products::by_head(const Activations& x, std::span<const Matrix> matrices, const Tensor& out) {
  const Matrix& first = matrices.front();
  const int heads = static_cast<int>(matrices.size());
  products_.clear();
  for (int head = 0; head < heads; ++head) {
    Product& product = products_.emplace_back(product_of(matrices[head], 0, x.rows));
    product.first_group = head * first.groups();
    product.first_column = head * (out.columns / heads);
  }
  const Extent extent{first.format, x.rows, first.outputs, first.groups(), heads};
  launch({.x = on_device(x), .out = on_device(out), .products = queue_.list(products_)}, extent,
         choose_tile(extent));
}

}  // namespace tandem::cuda
