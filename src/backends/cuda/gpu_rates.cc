// Times the kernels on made-up weights of a model's shapes.

#include <algorithm>
#include <numeric>

#include "backends/cuda/gpu.h"
#include "backends/cuda/memory.h"
#include "base/rates.h"

namespace tandem::cuda {
namespace {

// Several times what the second-level cache holds.
constexpr std::int64_t kMostWeightBytes = 256 << 20;
constexpr int kWidestMatrix = 8192;
constexpr int kMostRows = 512;

// Repeated, it is an ordinary number in every format of weights and cached keys.
constexpr std::byte kFiller{0x38};

// Runs gated MLPs, each on weights that have not been read for as long as possible.
class MlpProbe {
 public:
  MlpProbe(Backend& backend, DeviceArena& arena, const KernelShapes& shapes, int rows)
      : backend_(backend),
        hidden_(std::min(shapes.hidden_size, kWidestMatrix / 2)),
        inner_(round_up(std::min(shapes.mlp_size, kWidestMatrix), kPanel)),
        x_(backend.activations(rows, hidden_, activations_for(shapes.formats.weights))),
        activated_(backend.activations(rows, inner_, x_.format)),
        out_(backend.tensor(rows, hidden_)) {
    const auto filled = [&](int outputs, int inputs) {
      Matrix matrix{.outputs = outputs, .inputs = inputs, .format = shapes.formats.weights};
      matrix.packed =
          address_of<const std::byte>(arena.allocate<std::byte>(matrix.bytes(), kFiller));
      return matrix;
    };
    do {
      copies_.push_back({filled(2 * inner_, hidden_), filled(hidden_, inner_)});
    } while ((std::ssize(copies_) + 1) * bytes() <=
             std::min(shapes.weight_bytes, kMostWeightBytes));
  }

  double bytes_per_second() { return runs_per_second(1) * static_cast<double>(bytes()); }
  double operations_per_second() {
    return runs_per_second(x_.rows) * 6.0 * hidden_ * inner_ * x_.rows;
  }

 private:
  std::int64_t bytes() const {
    return static_cast<std::int64_t>(copies_.front().gate_up.bytes() +
                                     copies_.front().down.bytes());
  }

  double runs_per_second(int rows) {
    return median_rate(128, [&](int count) {
      for (int i = 0; i < count; ++i) {
        const auto& [gate_up, down] = copies_[i % copies_.size()];
        backend_.linear(x_.first_rows(rows), gate_up, Gate{activated_}, {});
        backend_.linear(activated_.first_rows(rows), down, Store{out_}, {});
      }
      backend_.wait();
      return count;
    });
  }

  Backend& backend_;
  int hidden_;
  int inner_;
  Activations x_;
  Activations activated_;
  Tensor out_;
  std::vector<Expert> copies_;
};

double attention_operations_per_second(Backend& backend, DeviceArena& arena,
                                       const KernelShapes& shapes, int rows) {
  constexpr int kMostQueryHeads = 32;
  constexpr int kMostSpans = 16;
  HeadShape heads = shapes.heads;
  const int sharing = std::min(heads.query_heads / heads.cache_heads, kMostQueryHeads);
  heads.cache_heads = std::min(heads.cache_heads, kMostQueryHeads / sharing);
  heads.query_heads = heads.cache_heads * sharing;
  PagedCache cache = PagedCache::of(shapes.formats.cache, heads);
  cache.page_stride = heads.cache_heads * cache.head_bytes();
  std::vector<PageId> pages(kMostSpans * kSpanPages);
  std::iota(pages.begin(), pages.end(), 0);
  cache.data = address_of(arena.allocate<std::byte>(pages.size() * cache.page_stride, kFiller));

  rows = std::min(rows, kSpanTokens);
  const Scratch scratch = backend.reserve(heads, rows);
  const Tensor queries = backend.tensor(rows, heads.query_width());
  const Activations out =
      backend.activations(rows, heads.query_heads * round_up(heads.value_size(), kGroup),
                          activations_for(shapes.formats.weights));
  std::vector<RowPlace> places(rows);
  return median_rate(kMostSpans, [&](int spans) {
    const int first = spans * kSpanTokens - rows;
    for (int row = 0; row < rows; ++row) places[row] = {first + row, pages.data()};
    backend.attention(queries, places, {cache}, scratch, out);
    backend.wait();
    return 2.0 * heads.query_heads * (heads.head_size + heads.value_size()) * rows *
           (first + (rows + 1) / 2.0);
  });
}

double launches_per_second(Backend& backend) {
  const Tensor x = backend.tensor(1, kGroup);
  return median_rate(256, [&](int count) {
    for (int i = 0; i < count; ++i) backend.add_silu(x, x);
    backend.wait();
    return count;
  });
}

}  // namespace

KernelRates Gpu::measure_rates(const KernelShapes& shapes) {
  // Enough to fill the GPU, and no more.
  const int rows = std::min(kMostRows, 4 * info().processors);
  DeviceArena arena(*driver_);
  const std::unique_ptr<Backend> backend = open();
  MlpProbe mlp(*backend, arena, shapes, rows);
  return {mlp.bytes_per_second(), mlp.operations_per_second(),
          attention_operations_per_second(*backend, arena, shapes, rows),
          launches_per_second(*backend)};
}

// Exact products scale and add each group's sum in floats, which bounds them far below the tensor
// cores' peak. So the limits are those of these kernels at their most favourable sizes.
MachineLimits Gpu::measure_limits(WeightFormat format) {
  const int width = std::min(kWidestMatrix, 64 * info().processors);
  DeviceArena arena(*driver_);
  const std::unique_ptr<Backend> backend = open();
  MlpProbe mlp(*backend, arena, {{format}, width, width, std::int64_t{2} * width * width * 3},
               16 * info().processors);
  return {mlp.bytes_per_second(), mlp.operations_per_second()};
}

}  // namespace tandem::cuda
