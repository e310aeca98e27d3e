// Usage: gpu_kernels int8|int4 [ROWS...]
// Times each tile of the GPU's products and attention, in the shapes of Llama 3 8B. It is how
// the figures in backends/cuda/tiles.h are found.

#include <fmt/core.h>

#include <numeric>

#include "backends/cuda/check/trial.h"
#include "backends/cuda/gpu.h"
#include "backends/cuda/tiles.h"
#include "base/clock.h"

namespace tandem::cuda {
namespace {

constexpr int kHidden = 4096;
constexpr int kMlp = 14336;
constexpr int kLayers = 6;  // more weights than the second-level cache holds
constexpr HeadShape kHeads{32, 8, 128};
constexpr int kMostRows = 2048;
constexpr int kMostStreams = 128;  // more rows are a prompt

struct Weights {
  Matrix qkv, output, gate_up, down;
};

// Sequences that stand at one position, each with pages of its own.
struct Batch {
  Batch(int sequences, int position, int rows_each) : places(sequences * rows_each) {
    const int pages_each = divide_up(position + rows_each, kPageTokens);
    pages.resize(sequences * pages_each);
    std::iota(pages.begin(), pages.end(), 0);
    for (int row = 0; row < std::ssize(places); ++row) {
      places[row] = {position + row % rows_each, &pages[row / rows_each * pages_each]};
    }
  }

  // One for each layer.
  std::vector<PagedCache> allocate(Backend& backend) const {
    PagedCache cache{.type = CacheType::kF16, .shape = kHeads};
    const std::size_t layer_bytes = kHeads.cache_heads * cache.head_bytes();
    cache.page_stride = kLayers * layer_bytes;
    const auto pool = backend.allocate(pages.size() * cache.page_stride, Backend::Use::kPool);
    std::vector caches(kLayers, cache);
    for (int layer = 0; layer < kLayers; ++layer) caches[layer].data = pool + layer * layer_bytes;
    return caches;
  }

  std::vector<PageId> pages;
  std::vector<RowPlace> places;
};

// Of one call, among many that are replayed as a graph.
template <typename Call>
double microseconds(Backend& backend, int rounds, const Call& call) {
  double best = 1;
  for (int repeat = 0; repeat < 5; ++repeat) {
    for (int i = 0; i < rounds * kLayers; ++i) call(i % kLayers);
    const double start = steady_seconds();
    backend.wait();
    best = std::min(best, steady_seconds() - start);
  }
  return 1e6 * best / rounds / kLayers;
}

void time_products(Gpu& gpu, Trial& trial, std::span<const Weights> layers, int rows) {
  const WeightFormat format = layers.front().qkv.format;
  const Activations x = trial.inputs(rows, kHidden, format);
  const Activations wide = trial.inputs(rows, kMlp, format);
  const Activations gated = trial.inputs(rows, kMlp, format);
  const Tensor out = trial.tensor(rows, kHeads.projected_width());
  const Store added{out.slice_columns(0, kHidden), true};
  trial.backend.wait();
  for (int tile = -1; tile < std::ssize(kLinearTiles); ++tile) {
    const int height = tile < 0 ? rows : kLinearTiles[tile].rows();
    if (height > std::max(8, 2 * rows) || height * 4 < std::min(rows, 256)) continue;
    const auto backend = gpu.open({.linear_tile = tile});
    const auto time = [&](const Activations& in, Matrix Weights::* matrix,
                          const Epilogue& epilogue) {
      return microseconds(*backend, rows > 64 ? 1 : 8, [&](int layer) {
        backend->linear(in, layers[layer].*matrix, epilogue, {});
      });
    };
    fmt::print("{:4} rows, tile {:2} ({:3} x {:3}): {:7.1f} {:7.1f} {:7.1f} {:7.1f}\n", rows, tile,
               tile < 0 ? 0 : kLinearTiles[tile].outputs(), height,
               time(x, &Weights::qkv, Store{out}), time(x, &Weights::output, added),
               time(x, &Weights::gate_up, Gate{gated}), time(wide, &Weights::down, added));
  }
  const RmsNorm norm{trial.vector(kHidden), 1e-5F};
  fmt::print("{:4} rows, norm: {:.1f}\n", rows, microseconds(trial.backend, 8, [&](int /*layer*/) {
               trial.backend.normalize(added.out, norm, x);
             }));
}

void time_attention(Gpu& gpu, Trial& trial, int sequences, int position, int rows_each) {
  const int rows = sequences * rows_each;
  const Batch batch(sequences, position, rows_each);
  const Tensor queries = trial.tensor(rows, kHeads.query_width());
  const Activations out = trial.inputs(rows, kHeads.output_width(), WeightFormat::kInt8);
  trial.backend.wait();
  fmt::print("attention of {} x {} rows at {}:", sequences, rows_each, position);
  for (const auto tile : {std::optional<int>(), {0}, {1}, {2}}) {
    const auto backend = gpu.open({.attention_tile = tile});
    const std::vector<PagedCache> caches = batch.allocate(*backend);
    const Scratch scratch = backend->reserve(kHeads, kMostRows);
    fmt::print(" {:8.1f}", microseconds(*backend, 4, [&](int layer) {
                 backend->attention(queries, batch.places, {caches[layer]}, scratch, out);
               }));
  }
  fmt::print("\n");
}

// A layer's kernels overlap, so their times alone do not add up to this.
void time_layers(Gpu& gpu, Trial& trial, std::span<const Weights> layers, int rows) {
  const WeightFormat format = layers.front().qkv.format;
  const Activations x = trial.inputs(rows, kHidden, format);
  const Activations gated = trial.inputs(rows, kMlp, format);
  const Tensor hidden = trial.tensor(rows, kHidden);
  const Tensor projected = trial.tensor(rows, kHeads.projected_width());
  const Tensor angles = trial.tensor(rows, kHeads.head_size);
  const RmsNorm norm{trial.vector(kHidden), 1e-5F};
  const Batch batch = rows <= kMostStreams ? Batch(rows, 64, 1) : Batch(1, 0, rows);
  trial.backend.wait();
  fmt::print("{:4} rows, a layer with the chosen ring, and with 24, 48, 72 and 108 KiB:", rows);
  for (const auto ring : {std::optional<int>(), {24 << 10}, {48 << 10}, {72 << 10}, {108 << 10}}) {
    const auto backend = gpu.open({.ring_bytes = ring});
    const std::vector<PagedCache> caches = batch.allocate(*backend);
    const Scratch scratch = backend->reserve(kHeads, kMostRows);
    fmt::print(" {:7.1f}", microseconds(*backend, rows > 64 ? 1 : 4, [&](int layer) {
                 const Weights& weights = layers[layer];
                 backend->normalize(hidden, norm, x);
                 backend->linear(x, weights.qkv,
                                 RotateAndCache{projected, {}, angles, batch.places, caches[layer]},
                                 {});
                 backend->attention(projected, batch.places, {caches[layer]}, scratch, x);
                 backend->linear(x, weights.output, Store{hidden, true}, {});
                 backend->normalize(hidden, norm, x);
                 backend->linear(x, weights.gate_up, Gate{gated}, {});
                 backend->linear(gated, weights.down, Store{hidden, true}, {});
               }));
  }
  fmt::print("\n");
}

void run(WeightFormat format, std::span<char*> row_counts) {
  Cpu cpu(supported_isas().back(), static_cast<int>(std::thread::hardware_concurrency()));
  Gpu gpu(0, cpu);
  const auto backend = gpu.open();
  Trial trial(*backend, 1);
  const std::vector<float> values = trial.values(std::size_t{kMlp} * kHidden, 0.02F);
  const auto pack = [&](int outputs, int inputs, StoredMatrix::Layout layout) {
    const StoredLinear part{
        {.rows = outputs, .columns = inputs, .data = std::as_bytes(std::span(values)).data()}};
    const std::vector parts(layout == StoredMatrix::kGated ? 2 : 1, part);
    return backend->pack({parts, layout}, format);
  };
  std::vector<Weights> layers(kLayers);
  for (Weights& layer : layers) {
    layer = {pack(kHeads.projected_width(), kHidden, StoredMatrix::kStacked),
             pack(kHidden, kHidden, StoredMatrix::kStacked),
             pack(kMlp, kHidden, StoredMatrix::kGated),
             pack(kHidden, kMlp, StoredMatrix::kStacked)};
  }
  fmt::print("{}: microseconds for qkv, output, gate_up and down; tile -1 is the chosen one\n",
             gpu.info().name);
  for (const char* rows : row_counts) {
    time_products(gpu, trial, layers, std::stoi(rows));
    time_layers(gpu, trial, layers, std::stoi(rows));
  }
  if (format != WeightFormat::kInt8) return;
  fmt::print("microseconds with the chosen tile, and then with each\n");
  for (const int position : {64, 1000, 8000}) {
    for (const int sequences : {1, 8, 64}) time_attention(gpu, trial, sequences, position, 1);
    for (const int rows : {5, 64, 512})
      time_attention(gpu, trial, 1, position == 64 ? 0 : position, rows);
  }
}

}  // namespace
}  // namespace tandem::cuda

int main(int argc, char** argv) {
  using namespace tandem;
  if (argc < 2) return std::fputs("usage: gpu_kernels int8|int4 [ROWS...]\n", stderr), 2;
  cuda::run(format_for_floats(Formats::of(parse_precision(argv[1])).weights),
            {argv + 2, argv + argc});
}
