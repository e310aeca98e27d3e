#include "ops/format_census.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "base/units.h"
#include "ops/encoded_tensor.h"

namespace tandem {

void FormatCensus::add(const StoredMatrix& stored, WeightFormat asked) {
  const Matrix matrix = stored.shape(asked);
  matrix.for_each_band(matrix.panels(), [&](int first, int end, WeightFormat format) {
    bytes_[static_cast<int>(format)] +=
        static_cast<std::int64_t>((end - first) * panel_bytes(format, matrix.groups()));
  });
  if (asked != WeightFormat::kAsStored) return;
  const bool keeps_levels = stored.keeps_levels(asked);
  for (const auto& [weight, bias, role] : stored.parts) {
    if (weight.encoded == nullptr) continue;
    const EncodedTensor::Description about = weight.encoded->describe();
    if ((keeps_levels && about.format) || about.bits_per_weight >= 16) continue;
    const double weights = 1.0 * weight.rows * weight.columns;
    widened_types_.emplace(about.type);
    widened_from_bytes_ += weights * about.bits_per_weight / 8;
    widened_to_bytes_ += weights * sizeof(Int8Weights) / (kPanel * kGroup);
  }
}

std::set<WeightFormat> FormatCensus::formats() const {
  std::set<WeightFormat> used;
  for (int format = 0; format < kPackedFormats; ++format) {
    if (bytes_[format] > 0) used.insert(static_cast<WeightFormat>(format));
  }
  return used;
}

WeightFormat FormatCensus::largest() const {
  return static_cast<WeightFormat>(std::ranges::max_element(bytes_) - bytes_.begin());
}

std::string FormatCensus::describe() const {
  const auto total = static_cast<double>(std::reduce(bytes_.begin(), bytes_.end()));
  std::vector<std::string> shares;
  for (FormatCensus rest = *this;;) {
    const WeightFormat format = rest.largest();
    const auto bytes = static_cast<double>(std::exchange(rest.bytes_[static_cast<int>(format)], 0));
    if (bytes <= total / 200) return fmt::to_string(fmt::join(shares, ", "));
    shares.push_back(fmt::format("{} {:.0f}%", format_name(format), 100 * bytes / total));
  }
}

std::optional<std::string> FormatCensus::describe_widened() const {
  if (widened_types_.empty()) return std::nullopt;
  return fmt::format(
      "some matrices in {} are loaded as int8: they take {} in place of {}, decode that much "
      "slower, and each weight moves by up to 0.4% of the largest in its group",
      fmt::join(widened_types_, ", "), format_bytes(static_cast<std::int64_t>(widened_to_bytes_)),
      format_bytes(static_cast<std::int64_t>(widened_from_bytes_)));
}

}  // namespace tandem
