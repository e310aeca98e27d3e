#include "kernels/linear.h"

#include <algorithm>

#include "kernels/strip.h"

namespace tandem {
namespace {

// The most activations that one task runs through, so that they stay in cache for the next.
constexpr std::size_t kRowBlockBytes = 2 << 20;
constexpr int kTasksPerThread = 4;
constexpr int kFewestRowsPerBlock = 24;

const Matrix& matrix_of(const Product& product) { return *product.matrix; }
const Matrix& matrix_of(const GatedProduct& product) { return product.matrix->pairs; }

// Calls body(product, strip). Threads split products, panels and rows, never a sum.
template <typename AnyProduct, typename Body>
void for_each_strip(Cpu& cpu, std::span<const AnyProduct> products, int panels, const Body& body) {
  if (products.empty()) return;
  const int count = static_cast<int>(products.size());
  const int strips = matrix_of(products.front()).panels() / panels;
  int rows = 0;
  for (const AnyProduct& product : products) rows += product.x.rows;
  rows = divide_up(rows, count);
  const Operand& shape = products.front().x;
  const std::size_t bytes = rows * Operand::row_bytes(shape.columns, shape.precision);
  const int to_fit_cache = static_cast<int>(divide_up(bytes, kRowBlockBytes));
  const int to_feed_threads = divide_up(kTasksPerThread * cpu.threads(), count * strips);
  const int blocks =
      std::min(std::max(to_fit_cache, to_feed_threads), divide_up(rows, kFewestRowsPerBlock));
  cpu.pool().for_each(count * blocks * strips, [&](int task, int /*thread*/) {
    const AnyProduct& product = products[task / strips / blocks];
    const int block = task / strips % blocks;
    const int first_row = product.x.rows * block / blocks;
    const int end_row = product.x.rows * (block + 1) / blocks;
    if (first_row == end_row) return;
    Strip strip(cpu.kernels(), product.x, matrix_of(product), task % strips * panels, panels,
                first_row, end_row - first_row);
    body(product, strip);
  });
}

void multiply(Cpu& cpu, std::span<const Product> products, bool add, const Updates& updates) {
  for (const Product& product : products) {
    if (product.matrix->outputs % kPanel != 0) ++cpu.counters().ragged_panels;
  }
  for_each_strip(cpu, products, 1, [&](const Product& product, Strip& strip) {
    const int panel = strip.first_panel();
    const int first = panel * kPanel;
    const Tensor columns =
        product.out.slice_columns(first, std::min(kPanel, product.matrix->outputs - first));
    strip.for_each_tile([&](int row, int rows) {
      strip.multiply(row, panel, columns.slice_rows(row, rows), add);
      updates.add_to(cpu.kernels(), row, panel, columns.slice_rows(row, rows));
    });
  });
}

void multiply(Cpu& cpu, std::span<const GatedProduct> products, const Updates& updates) {
  static_assert(kPanel == kGroup, "a pair of panels makes one group of the next operand");
  const KernelTable& kernels = cpu.kernels();
  for_each_strip(cpu, products, 2, [&](const GatedProduct& product, Strip& strip) {
    const Operand& out = product.out;
    strip.for_each_tile([&](int row, int rows) {
      alignas(kCacheLine) float halves[2][kMaxTileRows * kPanel];
      for (const int half : {0, 1}) {
        const Tensor tile{halves[half], rows, kPanel, kPanel};
        strip.multiply(row, strip.first_panel() + half, tile, false);
        updates.add_to(kernels, row, strip.first_panel() + half, tile);
      }
      kernels.gate(halves[0], halves[1], rows * kPanel);
      kernels.encode[static_cast<int>(out.precision)](
          halves[0], rows, out.group(row, strip.first_panel() / 2), out.stride);
    });
  });
}

}  // namespace

void linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out,
            const Updates& updates) {
  const Product product{x, &matrix, out};
  multiply(cpu, {&product, 1}, false, updates);
}

void add_linear(Cpu& cpu, const Operand& x, const Matrix& matrix, const Tensor& out,
                const Updates& updates) {
  const Product product{x, &matrix, out};
  multiply(cpu, {&product, 1}, true, updates);
}

void gated_linear(Cpu& cpu, const Operand& x, const GatedMatrix& matrix, const Operand& out,
                  const Updates& updates) {
  const GatedProduct product{x, &matrix, out};
  multiply(cpu, {&product, 1}, updates);
}

void linear_each(Cpu& cpu, std::span<const Product> products) {
  multiply(cpu, products, false, {});
}

void gated_linear_each(Cpu& cpu, std::span<const GatedProduct> products) {
  multiply(cpu, products, {});
}

}  // namespace tandem
