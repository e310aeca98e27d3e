#pragma once

// The unit of work of every matrix product.

#include "backends/cpu/packing.h"
#include "ops/kernel_table.h"
#include "ops/tensor.h"

namespace tandem {

// A task's rows times its strip of adjacent panels, which have one format.
class Strip {
 public:
  Strip(const KernelTable& kernels, const Activations& x, const Matrix& matrix, int first_panel,
        int panels, int first_row, int rows)
      : x_(x),
        matrix_(matrix),
        format_(matrix.format_of(first_panel)),
        panel_bytes_(panel_bytes(format_, matrix.groups())),
        weights_(panel_of(matrix, first_panel)),
        first_panel_(first_panel),
        first_row_(first_row),
        rows_(rows) {
    const Multiply tall =
        rows >= kFewestTallRows ? kernels.multiply_tall[static_cast<int>(format_)] : nullptr;
    multiply_ = tall != nullptr ? tall : kernels.multiply[static_cast<int>(format_)];
    tiles_ = divide_up(
        rows, tall != nullptr ? kMostTallRows : kernels.tile_rows[static_cast<int>(x.format)]);
    // While its tiles take turns on this strip, they fetch the next one between them.
    const bool read_once = tiles_ == 1 && rows <= kernels.one_pass_rows;
    const std::size_t distance = read_once ? kStreamDistance : panels * panel_bytes_;
    upcoming_ = distance;
    upcoming_end_ = upcoming_ + panels * panel_bytes_;
    lines_ = divide_up(block_cache_lines(format_), tiles_);
  }

  int first_panel() const { return first_panel_; }
  int first_row() const { return first_row_; }
  int rows() const { return rows_; }

  // Calls body(first row, rows) for tiles of nearly equal height, at most kMostTallRows.
  template <typename Body>
  void for_each_tile(const Body& body) const {
    const int height = rows_ / tiles_;
    const int taller = rows_ % tiles_;
    for (int tile = 0, row = first_row_; tile < tiles_; ++tile) {
      const int rows = height + (tile < taller ? 1 : 0);
      body(row, rows);
      row += rows;
    }
  }

  // Multiplies `out.rows` rows, from `row` on, by one of the strip's panels.
  void multiply(int row, int panel, const HostTensor& out, bool add = false, float scale = 1) {
    const int lines = upcoming_ < upcoming_end_ ? lines_ : 0;
    multiply_({.weights = weights_ + (panel - first_panel_) * panel_bytes_,
               .inputs = on_host(x_.group(row, 0)),
               .input_stride = x_.stride,
               .rows = out.rows,
               .groups = matrix_.groups(),
               .bias = matrix_.bias.value != 0 ? on_host(matrix_.bias) + panel * kPanel : nullptr,
               .out = out.data,
               .out_stride = out.stride,
               .columns = out.columns,
               .add = add,
               .scale = scale,
               .upcoming = weights_ + upcoming_,
               .upcoming_lines = lines});
    upcoming_ += static_cast<std::size_t>(lines) * matrix_.groups() * kCacheLine;
  }

 private:
  // How far ahead to fetch when each weight is read only once.
  static constexpr std::size_t kStreamDistance = 4096;

  const Activations& x_;
  const Matrix& matrix_;
  WeightFormat format_;
  std::size_t panel_bytes_;
  const std::byte* weights_;
  int first_panel_;
  int first_row_;
  int rows_;
  Multiply multiply_;
  int tiles_;
  std::size_t upcoming_;
  std::size_t upcoming_end_;
  int lines_;
};

}  // namespace tandem
