#include "ops/encoded_tensor.h"

#include <algorithm>
#include <array>

#include "base/check.h"

namespace tandem {

void EncodedTensor::read_floats(int row, int first, std::span<float> out) const {
  const Description about = describe();
  TANDEM_ASSERT(about.format);
  const LevelLayout layout = level_layout(*about.format);
  const std::span<const int> order = about.input_order;
  const int count = static_cast<int>(out.size());
  const int end_group = divide_up(order.empty() ? first + count : about.columns, kGroup);
  std::array<QuantizedGroup, kSuperGroups> groups;
  for (int group = order.empty() ? first / kGroup : 0; group < end_group;) {
    const auto run =
        std::span(groups).first(std::min(kSuperGroups - group % kSuperGroups, end_group - group));
    read_groups(row, group, run);
    for (const QuantizedGroup& each : run) {
      std::array<float, kGroup> values;
      dequantize(layout, each, values);
      for (int i = 0, place = group++ * kGroup; i < kGroup; ++i, ++place) {
        const int at = (order.empty() ? place : order[place]) - first;
        if (at >= 0 && at < count) out[at] = values[i];
      }
    }
  }
}

}  // namespace tandem
