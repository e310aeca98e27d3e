#include "assembly/weight_cache/matrix_key.h"

#include <algorithm>
#include <array>
#include <string>

#include "ops/encoded_tensor.h"
#include "ops/stored_values.h"

namespace tandem {
namespace {

// Structs are taken apart by structured bindings, so that a new member does not compile until it
// has its place in the key.
class KeyText {
 public:
  void add(const StoredMatrix& stored, WeightFormat asked) {
    const auto& [parts, layout, blank_outputs, chosen_rows, reorders_inputs, hints, chosen_panels] =
        stored;
    add_values(layout, blank_outputs, reorders_inputs);
    add_list(chosen_rows);
    add(parts);
    if (!chosen_panels.empty()) add_list(chosen_panels);
    const auto& [norm, gate_and_up] = hints;
    if (asked != WeightFormat::kMixed || !norm) return;
    add(norm->tensor);
    add_values(norm->added);
    add(gate_and_up);
  }

  void add_values(const auto&... values) {
    (text_.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  }

  std::optional<MatrixKey> finish() {
    if (!from_files_) return std::nullopt;
    return MatrixKey{sha256_of({text_}), std::move(files_)};
  }

 private:
  void add(std::span<const StoredLinear> linears) {
    add_values(linears.size());
    for (const auto& [weight, bias, role] : linears) {
      add(weight);
      add_values(role, bias.has_value());
      if (bias) add(*bias);
    }
  }

  void add(const StoredTensor& tensor) {
    const auto& [type, rows, columns, data, file, name, scales, encoded, first_row] = tensor;
    add_values(type, rows, columns, first_row, scales.has_value(), encoded != nullptr);
    add_list(std::span(name));
    if (scales) {
      const auto& [block, scale_type, scale_data, first_scaled_row, scale_file] = *scales;
      add_values(block.rows, block.columns, scale_type, first_scaled_row);
      add_origin({scale_file, scale_data});
    }
    encoded != nullptr ? add(*encoded) : add_origin({file, data});
    if (from_files_) add_corners(tensor);
  }

  void add(const EncodedTensor& tensor) {
    const auto [type, bits_per_weight, columns, format, input_order, arrangement] =
        tensor.describe();
    const std::vector<EncodedTensor::Origin> origins = tensor.origins();
    add_list(std::span(type));
    add_values(bits_per_weight, columns, format.value_or(WeightFormat::kAsStored), origins.size());
    add_list(input_order);
    if (!arrangement.empty()) add_list(std::span(arrangement));
    from_files_ &= !origins.empty();
    for (const EncodedTensor::Origin& origin : origins) add_origin(origin);
  }

  void add_origin(const EncodedTensor::Origin& origin) {
    from_files_ &= origin.file != nullptr;
    if (origin.file == nullptr) return;
    add_values(origin.file->stamp(), origin.first - origin.file->bytes().data());
    if (std::ranges::count(files_, origin.file) == 0) files_.push_back(origin.file);
  }

  // The same bytes mean other numbers under another config, which a drafter's may have become.
  void add_corners(const StoredTensor& tensor) {
    if (tensor.rows == 0) return;
    std::array<float, kGroup> buffer{};
    const auto values = std::span(buffer).first(std::min(kGroup, tensor.columns));
    read_floats(tensor, 0, 0, values);
    add_list(values);
    read_floats(tensor, tensor.rows - 1, tensor.columns - static_cast<int>(values.size()), values);
    add_list(values);
    release(tensor);
  }

  template <typename T>
  void add_list(std::span<T> list) {
    add_values(list.size());
    if (!list.empty()) text_.append(reinterpret_cast<const char*>(list.data()), list.size_bytes());
  }

  std::string text_;
  std::vector<const MappedFile*> files_;
  bool from_files_ = true;
};

}  // namespace

std::optional<MatrixKey> MatrixKey::of(const StoredMatrix& stored, WeightFormat asked) {
  KeyText text;
  text.add_values(asked, stored.shape(asked).format);
  text.add(stored, asked);
  return text.finish();
}

}  // namespace tandem
