#include "ops/matrix.h"

#include <algorithm>

#include "ops/encoded_tensor.h"

namespace tandem {
namespace {

// Gives `matrix` its parts' own formats, unless they do not fit together.
bool take_own_formats(const StoredMatrix& stored, Matrix& matrix) {
  if (stored.layout == StoredMatrix::kTransposed) return false;
  const StoredTensor& first = stored.parts.front().weight;
  const std::span<const int> order = own_input_order(first);
  if (!order.empty() && !stored.reorders_inputs) return false;

  Matrix own = matrix;
  own.format = own_format(first).value_or(matrix.format);
  WeightFormat last = own.format;
  std::size_t bands = 0;
  int output = stored.blank_outputs;
  for (const StoredLinear& part : stored.parts) {
    if (!std::ranges::equal(own_input_order(part.weight), order)) return false;
    const WeightFormat format = own_format(part.weight).value_or(matrix.format);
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

}  // namespace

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
  if (asked == WeightFormat::kAsStored) take_own_formats(*this, matrix);
  return matrix;
}

bool StoredMatrix::keeps_levels(WeightFormat asked) const {
  Matrix matrix{.format = format_for_floats(asked)};
  return asked == WeightFormat::kAsStored && take_own_formats(*this, matrix);
}

std::span<const int> StoredMatrix::input_order(WeightFormat asked) const {
  return keeps_levels(asked) ? own_input_order(parts.front().weight) : std::span<const int>();
}

}  // namespace tandem
