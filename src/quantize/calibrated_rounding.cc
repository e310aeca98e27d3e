#include "quantize/calibrated_rounding.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "base/error.h"
#include "ops/stored_values.h"

namespace tandem {

CalibratedRounding::CalibratedRounding(Host& host, InputMoments moments) {
  // An expert may see hardly any.
  constexpr int kFewestRows = 32;
  if (!all_finite(moments.squares())) fail("the model's activations are not finite");
  if (moments.rows() < kFewestRows) return;
  moments.finish(host);
  const std::span<const float> importance =
      moments.has_pairs() ? feedback_.emplace(host, moments).importance() : moments.squares();
  importance_.assign(importance.begin(), importance.end());
}

void CalibratedRounding::round(Host& host, const StoredTensor& tensor, WeightFormat format,
                               std::span<std::byte> out) const {
  const LevelLayout layout = level_layout(format);
  const int groups = divide_up(tensor.columns, kGroup);
  const std::size_t row_bytes = layout.bytes(groups);
  std::atomic<bool> broken = false;
  host.pool().for_each(divide_up(tensor.rows, kPanel), [&](int panel, int /*thread*/) {
    const int count = std::min(kPanel, tensor.rows - panel * kPanel);
    std::array<TensorRow, kPanel> rows;
    for (int column = 0; column < count; ++column)
      rows[column] = {&tensor, panel * kPanel + column};
    std::vector<F32Weights> weights(groups);
    std::vector<PanelGroup> rounded(groups);
    for (int first = 0; first < groups; first += kSuperGroups) {
      const int size = std::min(kSuperGroups, groups - first);
      const std::span<F32Weights> blocks = std::span(weights).subspan(first, size);
      if (read_superblock(rows, first * kGroup, blocks) != nullptr) {
        broken = true;
        return;
      }
      round_superblock(layout, blocks,
                       std::span(importance_).subspan(importance_.empty() ? 0 : first * kGroup),
                       std::span(rounded).subspan(first, size));
    }
    if (feedback_) feedback_->round(host.kernels(), layout, weights, rounded);
    for (int column = 0; column < count; ++column) {
      for (int group = 0; group < groups; ++group)
        pack_groups(format, {&rounded[group][column], 1}, {1, 0, group},
                    &out[rows[column].row * row_bytes]);
    }
  });
  if (broken) refuse_not_finite(tensor);
  release(tensor);
}

}  // namespace tandem
