#include "ops/matrix.h"

#include <algorithm>

#include "ops/encoded_tensor.h"

namespace tandem {
namespace {

// Gives `matrix` a format for each part, unless they do not fit together.
bool take_formats_of_parts(const StoredMatrix& stored, WeightFormat asked, Matrix& matrix) {
  if (asked != WeightFormat::kAsStored && asked != WeightFormat::kMixed) return false;
  if (stored.layout == StoredMatrix::kTransposed) return false;
  const auto order_of = [&](const StoredLinear& part) {
    return asked == WeightFormat::kAsStored ? own_input_order(part.weight) : std::span<const int>();
  };
  const auto format_of = [&](const StoredLinear& part) {
    return asked == WeightFormat::kAsStored ? own_format(part.weight).value_or(matrix.format)
                                            : part.mixed_format();
  };
  const std::span<const int> order = order_of(stored.parts.front());
  if (!order.empty() && !stored.reorders_inputs) return false;

  Matrix own = matrix;
  own.format = format_of(stored.parts.front());
  WeightFormat last = own.format;
  std::size_t bands = 0;
  int output = stored.blank_outputs;
  for (const StoredLinear& part : stored.parts) {
    if (!std::ranges::equal(order_of(part), order)) return false;
    const WeightFormat format = format_of(part);
    if (format != last) {
      if (stored.layout != StoredMatrix::kStacked || output % kPanel != 0 ||
          bands == own.later_bands.size()) {
        return false;
      }
      own.later_bands[bands++] = {output / kPanel, format};
    }
    last = format;
    output += part.weight.rows;
  }
  matrix = own;
  return true;
}

Matrix keep_panels(const Matrix& whole, std::span<const int> panels) {
  Matrix part{.inputs = whole.inputs, .format = whole.format_of(panels.front())};
  WeightFormat last = part.format;
  for (std::size_t bands = 0; const int panel : panels) {
    if (whole.format_of(panel) != last) {
      last = whole.format_of(panel);
      part.later_bands[bands++] = {part.panels(), last};
    }
    part.outputs += std::min(kPanel, whole.outputs - panel * kPanel);
  }
  return part;
}

}  // namespace

// Narrow matrices suffer most from rounding, and take few bytes.
WeightFormat StoredLinear::mixed_format() const {
  constexpr int kNarrowest4Bit = 1024;
  if (role == LinearRole::kSensitive) return WeightFormat::kQ6K;
  const bool narrow = std::min(weight.rows, weight.columns) < kNarrowest4Bit;
  return narrow && role == LinearRole::kUsual ? WeightFormat::kQ5K : WeightFormat::kQ4K;
}

std::optional<WeightFormat> own_format(const StoredTensor& tensor) {
  return tensor.encoded != nullptr ? tensor.encoded->describe().format : std::nullopt;
}

std::span<const int> own_input_order(const StoredTensor& tensor) {
  return own_format(tensor) ? tensor.encoded->describe().input_order : std::span<const int>();
}

Matrix StoredMatrix::shape(WeightFormat asked) const {
  const StoredTensor& first = parts.front().weight;
  Matrix matrix{
      .outputs = blank_outputs, .inputs = first.columns, .format = format_for_floats(asked)};
  for (const StoredLinear& part : parts) matrix.outputs += part.weight.rows;
  if (layout == kGated) matrix.outputs = 2 * round_up(first.rows, kPanel);
  if (layout == kChosenRows) matrix.outputs = static_cast<int>(chosen_rows.size());
  if (layout == kTransposed) std::swap(matrix.outputs, matrix.inputs);
  take_formats_of_parts(*this, asked, matrix);
  return chosen_panels.empty() ? matrix : keep_panels(matrix, chosen_panels);
}

bool StoredMatrix::keeps_levels(WeightFormat asked) const {
  Matrix matrix{.format = format_for_floats(asked)};
  return asked == WeightFormat::kAsStored && take_formats_of_parts(*this, asked, matrix);
}

std::span<const int> StoredMatrix::input_order(WeightFormat asked) const {
  return keeps_levels(asked) ? own_input_order(parts.front().weight) : std::span<const int>();
}

}  // namespace tandem
