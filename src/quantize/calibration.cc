#include "quantize/calibration.h"

#include <utility>

namespace tandem {

void Calibration::on_packed(const StoredMatrix& stored, const Matrix& matrix) {
  if (matrix.format != WeightFormat::kInt8 || stored.layout == StoredMatrix::kTransposed) return;
  // A view's rows are not those of the tensor that has its name.
  if (stored.parts.front().weight.encoded != nullptr) return;
  std::vector<Linear> linears;
  linears.reserve(stored.parts.size());
  const Matrix mixed = stored.shape(WeightFormat::kMixed);
  for (int output = 0; const StoredLinear& part : stored.parts) {
    const StoredTensor& weight = part.weight;
    linears.push_back({std::string(weight.name), weight.first_row, weight.rows,
                       mixed.format_of(output / kPanel)});
    output += weight.rows;
  }
  bytes_ += InputMoments::bytes_with_pairs(matrix.inputs);
  index_of_[matrix.packed.value] = watched_.size();
  watched_.push_back({std::move(linears), {matrix.inputs, bytes_ <= kMostBytes}});
}

void Calibration::on_product(const Activations& x, const Matrix& matrix) {
  const auto found = index_of_.find(matrix.packed.value);
  if (found != index_of_.end()) watched_[found->second].moments.add(cpu_, x);
}

std::vector<Calibration::Watched> Calibration::take() {
  index_of_.clear();
  bytes_ = 0;
  return std::exchange(watched_, {});
}

}  // namespace tandem
