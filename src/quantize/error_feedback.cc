#include "quantize/error_feedback.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/kernel_table.h"
#include "ops/scalar/float_bits.h"

namespace tandem {
namespace {

// U lies in panels, each down to its diagonal.
std::size_t first_block_of(std::size_t panel) { return panel * (panel + 1) / 2; }

// out += scale * x blocks, for kGroup rows of `x`.
void add_product(const KernelTable& kernels, const float* x, std::size_t stride,
                 std::span<const F32Weights> blocks, float scale, F32Weights& out) {
  constexpr std::size_t kCachedBlocks = 32;
  const int height = kernels.tile_rows[static_cast<int>(ActivationFormat::kF32)];
  for (std::size_t first = 0; first < blocks.size(); first += kCachedBlocks) {
    for (int row = 0; row < kGroup; row += height) {
      kernels.multiply[static_cast<int>(WeightFormat::kF32)](
          {.weights = reinterpret_cast<const std::byte*>(&blocks[first]),
           .inputs = reinterpret_cast<const std::byte*>(x + row * stride + first * kGroup),
           .input_stride = stride * sizeof(float),
           .rows = std::min(height, kGroup - row),
           .groups = static_cast<int>(std::min(kCachedBlocks, blocks.size() - first)),
           .out = out.values[row],
           .out_stride = kPanel,
           .columns = kPanel,
           .add = true,
           .scale = scale});
    }
  }
}

// Turns what is left of a block into U's, given U's block on the diagonal, which may be the same.
void solve_block(const F32Weights& diagonal, F32Weights& block, std::span<const float> least) {
  for (int row = 0; row < kGroup; ++row) {
    float values[kPanel];
    std::ranges::copy(block.values[row], values);
    for (int above = 0; above < row; ++above) {
      const float factor = diagonal.values[above][row];
      for (int c = 0; c < kPanel; ++c) values[c] -= factor * block.values[above][c];
    }
    if (&diagonal == &block) values[row] = std::max(values[row], least[row]);
    const float pivot = &diagonal == &block ? std::sqrt(values[row]) : diagonal.values[row][row];
    for (int c = 0; c < kPanel; ++c) block.values[row][c] = values[c] / pivot;
  }
}

}  // namespace

ErrorFeedback::ErrorFeedback(Host& host, const InputMoments& moments)
    : order_(moments.size()), importance_(moments.size()), shares_(moments.size() / kGroup) {
  const auto strength = [&](int input) { return moments.pair(input, input); };
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::sort(order_, {}, [&](int input) { return std::pair(strength(input), input); });
  // Few rows show correlations that other text lacks, so the diagonal is raised. An input that was
  // always zero gets a little of the median.
  const float damping =
      0.02F + 0.3F * static_cast<float>(size()) / static_cast<float>(moments.rows());
  const float floor = std::max(0.01F * strength(order_[size() / 2]), 1e-20F);
  for (int input = 0; input < size(); ++input)
    importance_[input] = damping * strength(input) + floor;

  std::vector<F32Weights> panels(first_block_of(size() / kPanel));
  host.pool().for_each(size() / kPanel, [&](int panel, int /*thread*/) {
    for (int row = 0; row < (panel + 1) * kPanel; ++row) {
      float* out = panels[first_block_of(panel) + row / kGroup].values[row % kGroup];
      for (int c = 0; c < kPanel; ++c)
        out[c] = moments.pair(order_[row], order_[panel * kPanel + c]);
      if (row / kGroup == panel) out[row % kGroup] += importance_[order_[row]];
    }
  });
  factor(host, panels);
}

// Cholesky's method, a block of rows at a time. No pivot is less than what was added to it, which
// `importance_` holds until then.
void ErrorFeedback::factor(Host& host, std::span<F32Weights> panels) {
  const int blocks = size() / kGroup;
  const std::size_t stride = Tensor::stride_for(size());
  std::vector<float> above(kGroup * stride);  // the block's columns of the rows before it
  for (int block = 0; block < blocks; ++block) {
    const int first = block * kGroup;
    const std::span<F32Weights> own = panels.subspan(first_block_of(block), block + 1);
    for (int row = 0; row < first; ++row) {
      for (int c = 0; c < kPanel; ++c)
        above[c * stride + row] = own[row / kGroup].values[row % kGroup][c];
    }
    std::array<float, kGroup> least;
    for (int row = 0; row < kGroup; ++row) least[row] = importance_[order_[first + row]];
    const std::size_t width = Tensor::stride_for(size() - first);
    shares_[block].resize(kGroup * width);
    const auto finish = [&](int panel) {
      const std::span<F32Weights> its = panels.subspan(first_block_of(panel), block + 1);
      add_product(host.kernels(), above.data(), stride, its.first(block), -1, its.back());
      solve_block(own.back(), its.back(), least);
      for (int row = 0; row < kGroup; ++row) {
        float* out = &shares_[block][row * width + (panel - block) * kPanel];
        for (int c = 0; c < kPanel; ++c)
          out[c] = its.back().values[row][c] / own.back().values[row][row];
      }
    };
    host.pool().for_each(1, [&](int /*task*/, int /*thread*/) { finish(block); });
    host.pool().for_each(blocks - block - 1,
                         [&](int task, int /*thread*/) { finish(block + 1 + task); });
    for (int row = 0; row < kGroup; ++row)
      importance_[order_[first + row]] = own.back().values[row][row] * own.back().values[row][row];
  }
}

void ErrorFeedback::round(const KernelTable& kernels, const LevelLayout& layout,
                          std::span<const F32Weights> weights, std::span<PanelGroup> groups) const {
  const int centre = layout.has_offsets() ? 0 : 1 << (layout.bits - 1);
  const auto lowest = static_cast<float>(-centre);
  const auto highest = static_cast<float>((1 << layout.bits) - 1 - centre);
  std::vector<F32Weights> errors(weights.size());
  for (int block = size() / kGroup - 1; block >= 0; --block) {
    const float* shares = shares_[block].data();
    const std::size_t width = shares_[block].size() / kGroup;
    F32Weights pushes{};
    add_product(kernels, shares + kGroup, width, std::span(errors).subspan(block + 1), 1, pushes);
    for (int row = kGroup - 1; row >= 0; --row) {
      const int input = order_[block * kGroup + row];
      const int part = input % kGroup * layout.parts / kGroup;
      float missed[kPanel];
      for (int c = 0; c < kPanel; ++c) {
        QuantizedGroup& group = groups[input / kGroup][c];
        const float weight = weights[input / kGroup].values[input % kGroup][c];
        const float scale = group.scale(part);
        const float offset = group.offset(layout, part);
        const float wanted = scale != 0 ? (weight + pushes.values[row][c] - offset) / scale : 0;
        const float value = nearest_integer(std::max(lowest, std::min(wanted, highest)));
        group.levels[input % kGroup] = static_cast<int>(value) + centre;
        missed[c] = weight - (scale * value + offset);
      }
      std::ranges::copy(missed, errors[block].values[row]);
      for (int later = 0; later < row; ++later) {
        const float share = shares[later * width + row];
        for (int c = 0; c < kPanel; ++c) pushes.values[later][c] += share * missed[c];
      }
    }
  }
}

}  // namespace tandem
