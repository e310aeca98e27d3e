#include "quantize/input_moments.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/views.h"
#include "base/check.h"
#include "ops/kernel_table.h"
#include "ops/scalar/float_bits.h"

namespace tandem {
namespace {

constexpr int kRowsInAProduct = 512;

// One input over a group of rows, as both sides of an int8 product. The two are the same numbers,
// so that X^T X cannot have a negative eigenvalue.
void quantize_column(const float* values, std::size_t stride, Int8Weights& weights, int column,
                     Int8Inputs& inputs) {
  constexpr float kHighestLevel = 63;  // so that any two add up within what Int8Inputs allows
  float largest = 0;
  for (int i = 0; i < kGroup; ++i) largest = std::max(largest, std::abs(values[i * stride]));
  weights.scales[column] = to_bf16(largest / kHighestLevel);
  inputs = {.scale = from_bf16(weights.scales[column])};
  const float inverse = inputs.scale > kSmallestGroup ? 1 / inputs.scale : 0;
  for (int i = 0; i < kGroup; ++i) {
    const auto level = static_cast<int>(nearest_integer(values[i * stride] * inverse));
    weights.values[i / 4][column][i % 4] = level + 128;
    inputs.values[i] = static_cast<std::int8_t>(level);
    inputs.offset -= 128 * level;
  }
}

}  // namespace

std::size_t InputMoments::bytes_with_pairs(int inputs) {
  return (inputs / 2 + kRowsInAProduct) * sizeof(float) * inputs;
}

InputMoments::InputMoments(int inputs, bool pairs)
    : wants_pairs_(pairs), squares_(round_up(inputs, kGroup)) {}

void InputMoments::add(Host& host, const Activations& x) {
  TANDEM_ASSERT(x.format == ActivationFormat::kInt8 && round_up(x.columns, kGroup) == size());
  for (int row = 0; row < x.rows; ++row, ++rows_) {
    const auto* groups = reinterpret_cast<const Int8Inputs*>(on_host(x.group(row, 0)));
    waiting_.resize(waiting_.size() + size());
    const std::span<float> values = std::span(waiting_).last(size());
    for (int first = 0; first < size(); first += kGroup, ++groups) {
      for (int i = 0; i < kGroup; ++i)
        values[first + i] = static_cast<float>(groups->values[i]) * groups->scale;
    }
    for (int i = 0; i < size(); ++i) squares_[i] += values[i] * values[i];
    if (!wants_pairs_) waiting_.clear();
    if (waiting_.size() == kRowsInAProduct * squares_.size()) finish(host);
  }
}

void InputMoments::finish(Host& host) {
  if (waiting_.empty()) return;
  const std::size_t inputs = squares_.size();
  const int panels = size() / kPanel;
  const auto groups = static_cast<int>(divide_up(waiting_.size() / inputs, kGroup));
  waiting_.resize(groups * inputs * kGroup);
  pairs_.resize(panel_start(panels));
  std::vector<Int8Weights> columns(std::size_t{1} * panels * groups);
  std::vector<Int8Inputs> lines(inputs * groups);
  host.pool().for_each(panels, [&](int panel, int /*thread*/) {
    for (int group = 0; group < groups; ++group) {
      for (int input = panel * kPanel; input < (panel + 1) * kPanel; ++input) {
        quantize_column(&waiting_[group * inputs * kGroup + input], inputs,
                        columns[panel * groups + group], input % kPanel,
                        lines[input * groups + group]);
      }
    }
  });
  waiting_.clear();
  const KernelTable& kernels = host.kernels();
  const int height = kernels.tile_rows[static_cast<int>(ActivationFormat::kInt8)];
  host.pool().for_each(panels, [&](int panel, int /*thread*/) {
    float* out = &pairs_[panel_start(panel)];
    for (int row = panel * kPanel; row < size(); row += height, out += height * kPanel) {
      kernels.multiply[static_cast<int>(WeightFormat::kInt8)](
          {.weights = reinterpret_cast<const std::byte*>(&columns[panel * groups]),
           .inputs = reinterpret_cast<const std::byte*>(&lines[row * groups]),
           .input_stride = groups * sizeof(Int8Inputs),
           .rows = std::min(height, size() - row),
           .groups = groups,
           .out = out,
           .out_stride = kPanel,
           .columns = kPanel,
           .add = true,
           .scale = 1});
    }
  });
}

}  // namespace tandem
