#include "kernels/linear.h"

#include <algorithm>

#include "kernels/isa/table.h"

namespace tandem {
namespace {

constexpr int kCacheLine = 64;
// How far ahead to fetch when each weight is read only once.
constexpr std::size_t kStreamDistance = 4096;
// The most activations that one task runs through, so that they stay in cache for the next.
constexpr std::size_t kRowBlockBytes = 2 << 20;
constexpr int kTasksPerThread = 4;
constexpr int kFewestRowsPerBlock = 24;

// A task's rows times its strip of adjacent panels.
class Strip {
 public:
  Strip(const KernelTable& kernels, const Operand& x, const Matrix& matrix, int first_panel,
        int panels, int first_row, int rows)
      : kernels_(kernels),
        x_(x),
        matrix_(matrix),
        first_panel_(first_panel),
        first_row_(first_row),
        rows_(rows),
        tiles_(divide_up(rows, kernels.tile_rows[static_cast<int>(matrix.precision)])) {
    // While its tiles take turns on this strip, they fetch the next one between them.
    const std::size_t distance = tiles_ == 1 ? kStreamDistance : panels * matrix.panel_bytes();
    const int block_lines = static_cast<int>(weight_block_bytes(matrix.precision)) / kCacheLine;
    upcoming_ = first_panel * matrix.panel_bytes() + distance;
    upcoming_end_ = upcoming_ + panels * matrix.panel_bytes();
    lines_ = divide_up(block_lines, tiles_);
  }

  int first_panel() const { return first_panel_; }

  // Calls body(first row, rows) for tiles of nearly equal height.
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
  void multiply(int row, int panel, const Tensor& out, bool add) {
    const int lines = upcoming_ < upcoming_end_ ? lines_ : 0;
    kernels_.multiply[static_cast<int>(matrix_.precision)](
        {.weights = matrix_.data + panel * matrix_.panel_bytes(),
         .inputs = x_.group(row, 0),
         .input_stride = x_.stride(),
         .rows = out.rows,
         .groups = matrix_.groups(),
         .bias = matrix_.bias != nullptr ? matrix_.bias + panel * kPanel : nullptr,
         .out = out.data,
         .out_stride = out.stride,
         .columns = out.columns,
         .add = add,
         .upcoming = matrix_.data + upcoming_,
         .upcoming_lines = lines});
    upcoming_ += static_cast<std::size_t>(lines) * matrix_.groups() * kCacheLine;
  }

 private:
  const KernelTable& kernels_;
  const Operand& x_;
  const Matrix& matrix_;
  int first_panel_;
  int first_row_;
  int rows_;
  int tiles_;
  std::size_t upcoming_;
  std::size_t upcoming_end_;
  int lines_;
};

// Threads split panels and rows, never a sum.
template <typename Body>
void for_each_strip(Cpu& cpu, const Operand& x, const Matrix& matrix, int panels,
                    const Body& body) {
  const int strips = matrix.panels() / panels;
  const int to_fit_cache = static_cast<int>(divide_up(x.rows * x.stride(), kRowBlockBytes));
  const int to_feed_threads = divide_up(kTasksPerThread * cpu.threads(), strips);
  const int blocks =
      std::min(std::max(to_fit_cache, to_feed_threads), divide_up(x.rows, kFewestRowsPerBlock));
  cpu.pool().for_each(blocks * strips, [&](int task, int /*thread*/) {
    const int block = task / strips;
    const int first_row = x.rows * block / blocks;
    const int end_row = x.rows * (block + 1) / blocks;
    Strip strip(cpu.kernels(), x, matrix, task % strips * panels, panels, first_row,
                end_row - first_row);
    body(strip);
  });
}

void multiply(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out, bool add) {
  if (matrix.outputs % kPanel != 0) ++cpu.counters().ragged_panels;
  for_each_strip(cpu, x, matrix, 1, [&](Strip& strip) {
    const int first = strip.first_panel() * kPanel;
    const Tensor columns = out.slice_columns(first, std::min(kPanel, matrix.outputs - first));
    strip.for_each_tile([&](int row, int rows) {
      strip.multiply(row, strip.first_panel(), columns.slice_rows(row, rows), add);
    });
  });
}

}  // namespace

void linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out) {
  multiply(cpu, x, matrix, out, false);
}

void add_linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out) {
  multiply(cpu, x, matrix, out, true);
}

void gated_linear(Cpu& cpu, const Operand& x, const GatedMatrix& matrix, const Operand& out) {
  static_assert(kPanel == kGroup, "a pair of panels makes one group of the next operand");
  const KernelTable& kernels = cpu.kernels();
  for_each_strip(cpu, x, matrix.pairs, 2, [&](Strip& strip) {
    strip.for_each_tile([&](int row, int rows) {
      alignas(kCacheLine) float gate[kMaxTileRows * kPanel];
      alignas(kCacheLine) float up[kMaxTileRows * kPanel];
      strip.multiply(row, strip.first_panel(), {gate, rows, kPanel, kPanel}, false);
      strip.multiply(row, strip.first_panel() + 1, {up, rows, kPanel, kPanel}, false);
      kernels.gate(gate, up, rows * kPanel);
      kernels.encode[static_cast<int>(out.precision)](
          gate, rows, out.group(row, strip.first_panel() / 2), out.stride());
    });
  });
}

}  // namespace tandem
