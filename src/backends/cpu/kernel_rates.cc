// Times the kernels on made-up weights of a model's shapes.

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "backends/cpu/attention.h"
#include "backends/cpu/linear.h"
#include "base/rates.h"

namespace tandem {
namespace {

constexpr std::int64_t kMostBytes = 192 << 20;
constexpr int kWidestMatrix = 2048;
constexpr int kMostRows = 96;
constexpr int kMostKeys = 2048;

// Repeated, it is an ordinary number in every format of weights, activations and cached keys.
constexpr std::byte kFiller{0x38};

std::byte* filled(Cpu& cpu, std::byte* data, std::size_t size) {
  constexpr std::size_t kBlock = 2 << 20;
  cpu.pool().for_each(static_cast<int>(divide_up(size, kBlock)), [&](int block, int /*thread*/) {
    std::fill_n(data + block * kBlock, std::min(kBlock, size - block * kBlock), kFiller);
  });
  return data;
}

Matrix filled(Cpu& cpu, const Matrix& matrix) {
  cpu.pool().for_each(matrix.panels(), [&](int panel, int /*thread*/) {
    std::fill_n(panel_of(matrix, panel), matrix.bytes_before(1), kFiller);
  });
  return matrix;
}

// Runs gated MLPs, each on weights that have not been read for as long as possible.
class MlpProbe {
 public:
  MlpProbe(Cpu& cpu, Arena& arena, const KernelShapes& shapes)
      : cpu_(cpu),
        hidden_(std::min(shapes.hidden_size, kWidestMatrix)),
        inner_(round_up(std::min(shapes.mlp_size, kWidestMatrix), kPanel)),
        x_(allocate_activations(arena, kMostRows, hidden_,
                                activations_for(shapes.formats.weights))),
        activated_(allocate_activations(arena, kMostRows, inner_,
                                        activations_for(shapes.formats.weights))),
        out_(HostTensor::allocate(arena, kMostRows, hidden_)) {
    const Matrix pairs{.outputs = 2 * inner_, .inputs = hidden_, .format = shapes.formats.weights};
    const Matrix down{.outputs = hidden_, .inputs = inner_, .format = shapes.formats.weights};
    bytes_ = static_cast<std::int64_t>(pairs.bytes() + down.bytes());
    copies_.resize(divide_up(std::min(shapes.weight_bytes, kMostBytes), bytes_));
    for (Mlp& mlp : copies_) {
      mlp = {filled(cpu, allocate_matrix(cpu, arena, pairs, kGatedStrip)),
             filled(cpu, allocate_matrix(cpu, arena, down))};
    }
  }

  double bytes_per_second() {
    return median_rate(copies(), [&](int count) {
      for (int i = 0; i < count; ++i) run(1);
      return static_cast<double>(count * bytes_);
    });
  }

  double operations_per_second() {
    // Enough rows to hide the reading of the weights, which the scalar kernels do with one.
    const int rows = cpu_.isa() == Isa::kScalar ? 1 : kMostRows;
    return median_rate(copies(), [&](int count) {
      for (int i = 0; i < count; ++i) run(rows);
      return 6.0 * hidden_ * inner_ * rows * count;
    });
  }

 private:
  struct Mlp {
    Matrix gate_up;
    Matrix down;
  };

  int copies() const { return static_cast<int>(copies_.size()); }

  void run(int rows) {
    const Mlp& mlp = copies_[next_++ % copies()];
    gated_linear(cpu_, {x_.first_rows(rows), &mlp.gate_up, activated_.first_rows(rows)});
    linear(cpu_, {activated_.first_rows(rows), &mlp.down, out_.first_rows(rows)});
  }

  Cpu& cpu_;
  int hidden_;
  int inner_;
  std::int64_t bytes_ = 0;
  std::vector<Mlp> copies_;
  Activations x_;
  Activations activated_;
  HostTensor out_;
  int next_ = 0;
};

double attention_operations_per_second(Cpu& cpu, Arena& arena, const KernelShapes& shapes) {
  constexpr int kMostCacheHeads = 8;
  constexpr int kMostSharing = 16;
  constexpr int kRows = 48;
  HeadShape heads = shapes.heads;
  const int sharing = std::min(heads.query_heads / heads.cache_heads, kMostSharing);
  heads.cache_heads = std::min(heads.cache_heads, kMostCacheHeads);
  heads.query_heads = heads.cache_heads * sharing;
  heads.gated = false;

  PagedCache cache = PagedCache::of(shapes.formats.cache, heads);
  cache.page_stride = (heads.cache_heads | 1) * cache.head_bytes();
  std::vector<PageId> pages(kMostKeys / kPageTokens);
  std::iota(pages.begin(), pages.end(), 0);
  const std::size_t bytes = pages.size() * cache.page_stride;
  cache.data = address_of(filled(cpu, arena.allocate<std::byte>(bytes).data(), bytes));

  PagedAttention attention(cpu, arena, heads, kRows);
  const HostTensor queries = HostTensor::allocate(arena, kRows, heads.query_width());
  const int outputs =
      heads.query_heads *
      (heads.latent_size > 0 ? round_up(heads.latent_size, kGroup) : heads.head_size);
  const Activations out =
      allocate_activations(arena, kRows, outputs, activations_for(shapes.formats.weights));
  constexpr int kFewestKeys = 64;
  return median_rate(kMostKeys / kFewestKeys, [&](int size) {
    const int first = size * kFewestKeys - kRows;
    std::array<RowPlace, kRows> places;
    for (int row = 0; row < kRows; ++row) places[row] = {first + row, pages.data()};
    attention.run(queries, places, {cache}, out);
    return 2.0 * heads.query_heads * (heads.head_size + heads.value_size()) * kRows *
           (first + (kRows + 1) / 2.0);
  });
}

double loops_per_second(Cpu& cpu) {
  return median_rate(256, [&](int count) {
    for (int i = 0; i < count; ++i) cpu.pool().for_each(4 * cpu.threads(), [](int, int) {});
    return static_cast<double>(count);
  });
}

}  // namespace

KernelRates Cpu::measure_rates(const KernelShapes& shapes) {
  Arena arena;
  MlpProbe mlp(*this, arena, shapes);
  return {mlp.bytes_per_second(), mlp.operations_per_second(),
          attention_operations_per_second(*this, arena, shapes), loops_per_second(*this)};
}

}  // namespace tandem
