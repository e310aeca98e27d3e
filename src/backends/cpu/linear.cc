#include "backends/cpu/linear.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "backends/cpu/product_watcher.h"
#include "backends/cpu/strip.h"

namespace tandem {
namespace {

// The most activations that one task runs through, so that they stay in cache for the next.
constexpr std::size_t kRowBlockBytes = 2 << 20;
constexpr int kTasksPerThread = 4;
constexpr int kAnyBlocks = std::numeric_limits<int>::max();

// Calls body(product, strip, its block of rows). Threads split products, panels and rows, never a
// sum.
template <typename AnyProduct, typename Body>
void for_each_strip(Cpu& cpu, std::span<const AnyProduct> products, int panels, int most_blocks,
                    const Body& body) {
  if (products.empty()) return;
  const int count = static_cast<int>(products.size());
  const Matrix& model = *products.front().matrix;
  const int strips = model.panels() / panels;
  int rows = 0;
  for (const AnyProduct& product : products) {
    rows += product.x.rows;
    if (cpu.watcher != nullptr) cpu.watcher->on_product(product.x, *product.matrix);
  }
  rows = divide_up(rows, count);
  const Activations& shape = products.front().x;
  const std::size_t bytes = rows * Activations::row_bytes(shape.columns, shape.format);
  const int to_fit_cache = static_cast<int>(divide_up(bytes, kRowBlockBytes));
  const int to_feed_threads = divide_up(kTasksPerThread * cpu.threads(), count * strips);
  const int blocks = std::min(
      {std::max(to_fit_cache, to_feed_threads), std::max(1, rows / kFewestTallRows), most_blocks});
  // Tasks run through one NUMA node's panels after another, as the threads' shares of them do.
  const int passes = count * blocks;
  cpu.pool().for_each(passes * strips, [&](int task, int /*thread*/) {
    const PanelShare& share = share_with(model, task / passes * panels);
    const int width = (share.end - share.first) / panels;
    const int index = task - share.first / panels * passes;
    const AnyProduct& product = products[index / width / blocks];
    const int block = index / width % blocks;
    const int first_row = product.x.rows * block / blocks;
    const int end_row = product.x.rows * (block + 1) / blocks;
    if (first_row == end_row) return;
    Strip strip(cpu.kernels(), product.x, *product.matrix, share.first + index % width * panels,
                panels, first_row, end_row - first_row);
    body(product, strip, block);
  });
}

void multiply_strip(const KernelTable& kernels, const Product& product, Strip& strip,
                    const LoraUpdates& updates) {
  const int panel = strip.first_panel();
  const int first = panel * kPanel;
  const HostTensor columns =
      product.out.slice_columns(first, std::min(kPanel, product.matrix->outputs - first));
  strip.for_each_tile([&](int row, int rows) {
    strip.multiply(row, panel, columns.slice_rows(row, rows), product.add, product.scale);
    if (updates.runs.empty()) return;
    add_low_rank(kernels, updates, row, panel, columns.slice_rows(row, rows), product.scale);
  });
}

void multiply(Cpu& cpu, std::span<const Product> products, const LoraUpdates& updates) {
  for (const Product& product : products) {
    if (product.matrix->outputs % kPanel != 0) ++cpu.counters().ragged_panels;
  }
  for_each_strip(cpu, products, 1, kAnyBlocks, [&](const Product& product, Strip& strip, int) {
    multiply_strip(cpu.kernels(), product, strip, updates);
  });
}

void multiply(Cpu& cpu, const Product& product, const LoraUpdates& updates,
              const CpuEpilogue& epilogue) {
  const int outputs = product.matrix->outputs;
  const int width = std::lcm(epilogue.grain(), kPanel);
  const int pieces = divide_up(outputs, width);
  cpu.arrivals().reserve(pieces);
  for_each_strip(
      cpu, std::span(&product, 1), 1, cpu.arrivals().size() / pieces,
      [&](const Product&, Strip& strip, int block) {
        multiply_strip(cpu.kernels(), product, strip, updates);
        const int piece = strip.first_panel() * kPanel / width;
        const int first = piece * width;
        const int end = std::min(first + width, outputs);
        if (cpu.arrivals().is_last(block * pieces + piece, divide_up(end - first, kPanel))) {
          epilogue.run(strip.first_row(), strip.first_row() + strip.rows(), first, end);
        }
      });
}

void multiply(Cpu& cpu, std::span<const GatedProduct> products, const LoraUpdates& updates) {
  static_assert(kPanel == kGroup, "a pair of panels makes one group of activations");
  const KernelTable& kernels = cpu.kernels();
  for_each_strip(
      cpu, products, kGatedStrip, kAnyBlocks, [&](const GatedProduct& product, Strip& strip, int) {
        const Activations& out = product.out;
        strip.for_each_tile([&](int row, int rows) {
          alignas(kCacheLine) float halves[2][kMostTallRows * kPanel];
          for (const int half : {0, 1}) {
            const HostTensor tile{halves[half], rows, kPanel, kPanel};
            strip.multiply(row, strip.first_panel() + half, tile);
            if (updates.runs.empty()) continue;
            add_low_rank(kernels, updates, row, strip.first_panel() + half, tile, 1);
          }
          kernels.gate(halves[0], halves[1], rows * kPanel, product.gating);
          kernels.encode[static_cast<int>(out.format)](
              halves[0], rows, on_host(out.group(row, strip.first_panel() / 2)), out.stride);
        });
      });
}

}  // namespace

void linear(Cpu& cpu, const Product& product, const LoraUpdates& updates,
            const CpuEpilogue* epilogue) {
  if (epilogue != nullptr) return multiply(cpu, product, updates, *epilogue);
  multiply(cpu, {&product, 1}, updates);
}

void gated_linear(Cpu& cpu, const GatedProduct& product, const LoraUpdates& updates) {
  multiply(cpu, {&product, 1}, updates);
}

void activated_linear(Cpu& cpu, const Activations& x, const Matrix& matrix,
                      const Activate& activate, const LoraUpdates& updates) {
  const KernelTable& kernels = cpu.kernels();
  const Activations& out = activate.out;
  const Product product{x, &matrix};
  for_each_strip(cpu, std::span(&product, 1), 1, kAnyBlocks,
                 [&](const Product&, Strip& strip, int) {
                   // Tiles gather here, since quantizing is quicker for many groups at once.
                   constexpr int kEnoughRows = 48;
                   alignas(kCacheLine) float values[(kEnoughRows + kMostTallRows) * kPanel];
                   const int panel = strip.first_panel();
                   int held = 0;
                   strip.for_each_tile([&](int row, int rows) {
                     const HostTensor tile{values + held * kPanel, rows, kPanel, kPanel};
                     strip.multiply(row, panel, tile);
                     if (!updates.runs.empty()) add_low_rank(kernels, updates, row, panel, tile, 1);
                     held += rows;
                     if (held < kEnoughRows && row + rows < strip.first_row() + strip.rows())
                       return;
                     kernels.activate[static_cast<int>(activate.function)](values, held * kPanel);
                     kernels.encode[static_cast<int>(out.format)](
                         values, held, on_host(out.group(row + rows - held, panel)), out.stride);
                     held = 0;
                   });
                 });
}

void linear_each(Cpu& cpu, std::span<const Product> products) { multiply(cpu, products, {}); }

void gated_linear_each(Cpu& cpu, std::span<const GatedProduct> products) {
  multiply(cpu, products, {});
}

}  // namespace tandem
